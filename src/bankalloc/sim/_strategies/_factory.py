"""`as_strategy` runs a plain allocator, as `check_allocator` takes it, as a device's strategy."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from bankalloc._stored import set_factory_state
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Owner, QpRequest
from bankalloc.sim._refusal import Refusal, refusal_for
from bankalloc.sim._strategies import name_of
from bankalloc.sim._strategies._base import Strategy, StrategyClass, TwoAllocators

Factory = Callable[[int, int, int], Any]  # It makes an allocator from size, num_banks and reserved.


def as_strategy(
    factory: Factory, *, no_space: Iterable[object] = (), in_use: Iterable[object] = ()
) -> StrategyClass:
    """Make a strategy of `factory(size, num_banks, reserved)`.

    The factory gives an object with `alloc()` and `free(id)`, and is called once for the QPNs and
    once for the CQNs. `retire(id)` and `claim(id)` are used if the object has them.

    `alloc` and `claim` refuse by raising our error, or by returning False or a negative number, and
    `alloc` also by returning None. `no_space` and `in_use` add ways, as for `check_allocator`.

    Examples:
        >>> from bankalloc import BankAllocator
        >>> from bankalloc.sim import Device
        >>> def lowest_first(size, num_banks, reserved):
        ...     return BankAllocator(size, num_banks, reserved=reserved)
        >>> Device(as_strategy(lowest_first))
        <Device hns_0: lowest_first, 0 QPs, 0 CQs>
    """
    check_factory(factory, name_of(factory))
    refusals = refusal_for("no_space", no_space), refusal_for("in_use", in_use)
    return FactoryStrategyClass(factory, *refusals, name_of(factory))


def check_factory(factory: object, name: str) -> None:
    if not callable(factory):
        raise TypeError(f"factory must make a fresh allocator when called, and {factory!r} cannot")
    if not takes(factory, 1, 1, 0):
        arguments = "size" if takes(factory, 1) else "" if takes(factory) else "..."
        raise TypeError(
            f"{name} must be a factory that takes (size, num_banks, reserved). Pass this in its"
            f" place: lambda size, num_banks, reserved: {identifier(name)}({arguments})"
        )


def new_allocator(factory: Factory, name: str, size: int, num_banks: int, reserved: int) -> Any:
    check_factory(factory, name)
    return with_methods(factory(size, num_banks, reserved), name)


def with_methods(allocator: Any, name: str) -> Any:
    """Return the allocator, or raise a TypeError that shows how to give it `alloc` and `free`."""
    missing = [method for method in ("alloc", "free") if not hasattr(allocator, method)]
    if not missing:
        return allocator
    public = [each for each in dir(allocator) if each[0] != "_" and each != "close"]
    methods = {each: m for each in public if callable(m := getattr(allocator, each, None))}

    def guess(wanted: str, *arguments: int) -> str:
        fitting = (each for each, method in methods.items() if takes(method, *arguments))
        return next(fitting, f"its_{wanted}") if wanted in missing else wanted

    alloc = guess("alloc")
    free = guess("free", 0)
    close(allocator)
    raise TypeError(
        f"{name} does not make an allocator: it lacks {' and '.join(missing)}. Pass a wrapper that"
        " gives its methods those names, such as:\n\n"
        "def wrapper(size, num_banks, reserved):\n"
        f"    ids = {identifier(name)}(size, num_banks, reserved)\n"
        f"    return types.SimpleNamespace(alloc=ids.{alloc}, free=ids.{free})"
    )


def identifier(name: str) -> str:
    """Return a name for a factory that can stand in a piece of code."""
    return name if name.isidentifier() else "factory"


def takes(function: Any, *given: object, **named: object) -> bool:
    """Return whether a function can be called with these arguments, as far as can be seen."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return True
    with suppress(TypeError):
        signature.bind(*given, **named)
        return True
    return False


def close(allocator: object) -> None:
    if hasattr(allocator, "close"):
        allocator.close()


def close_allocators(strategy: Strategy) -> None:
    """At the end of a run, close a user's allocators if the strategy is made of them."""
    if isinstance(strategy, FactoryStrategy):
        try:
            close(strategy.qpns)
        finally:
            close(strategy.cqns)


@dataclass(frozen=True)
class FactoryStrategyClass:
    """This stands in for a class. Unlike a class that is made at run time, it can be pickled."""

    factory: Factory
    no_space: Refusal
    in_use: Refusal
    __name__: str

    __setstate__ = set_factory_state

    def __call__(self, geometry: Geometry) -> Strategy:
        make = partial(new_allocator, self.factory, self.__name__)
        qpns = make(geometry.num_qps, geometry.qp_banks, geometry.reserved_qps)
        try:
            cqns = make(geometry.num_cqs, geometry.cq_banks, geometry.reserved_cqs)
        except BaseException:
            close(qpns)
            raise
        return FactoryStrategy(qpns, cqns, self.no_space, self.in_use)


@dataclass
class FactoryStrategy(TwoAllocators):
    qpns: Any
    cqns: Any
    no_space: Refusal
    in_use: Refusal

    __setstate__ = set_factory_state

    def alloc_qpn(self, request: QpRequest) -> int:
        return cast(int, self.no_space.call(self.qpns.alloc))  # `Numbering` checks it.

    def alloc_cqn(self, ctx: Owner) -> int:
        return cast(int, self.no_space.call(self.cqns.alloc))

    # These two are properties, so that they exist only if the allocator has its method.

    @property
    def retire_qpn(self) -> object:
        return self.qpns.retire

    @property
    def claim_qpn(self) -> Any:
        claim = self.qpns.claim
        return lambda qpn, request: self.in_use.call(claim, qpn)
