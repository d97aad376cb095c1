"""`as_strategy`: run a plain allocator, as `check_allocator` takes it, as a device's strategy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, cast

from bankalloc._errors import InUseError, NoSpaceError
from bankalloc.sim import _specs
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Context, QpRequest
from bankalloc.sim._strategies._base import Strategy, StrategyClass

Factory = Callable[[int, int, int], Any]  # From size, num_banks and reserved to an allocator.


def as_strategy(factory: Factory) -> StrategyClass:
    """Make a strategy of `factory(size, num_banks, reserved)`.

    The factory gives an object with `alloc()` and `free(id)`, and is called once for the QPNs and
    once for the CQNs. `alloc` refuses by raising NoSpaceError, or by returning None or a negative
    number. `retire(id)` and `claim(id)` are used if the object has them.

    Examples:
        >>> from bankalloc import BankAllocator
        >>> from bankalloc.sim import Device
        >>> def lowest_first(size, num_banks, reserved):
        ...     return BankAllocator(size, num_banks, reserved=reserved)
        >>> Device(as_strategy(lowest_first))
        <Device hns_0: lowest_first, 0 QPs, 0 CQs>
    """
    if not callable(factory):
        raise TypeError(f"factory must make a fresh allocator when called, and {factory!r} cannot")
    return FactoryStrategyClass(factory, factory_name(factory))


def factory_name(factory: Callable[..., object]) -> str:
    if isinstance(factory, partial):
        return _specs.label(factory_name(factory.func), factory.keywords)
    return str(getattr(factory, "__name__", type(factory).__name__))


def new_allocator(factory: Factory, name: str, size: int, num_banks: int, reserved: int) -> Any:
    allocator = factory(size, num_banks, reserved)
    if missing := [method for method in ("alloc", "free") if not hasattr(allocator, method)]:
        raise TypeError(f"{name} does not make an allocator: it lacks {' and '.join(missing)}")
    return allocator


@dataclass(frozen=True)
class FactoryStrategyClass:
    """Stands in for a class. Unlike a class that is made at run time, it can be pickled."""

    factory: Factory
    __name__: str

    def __call__(self, geometry: Geometry) -> Strategy:
        g, make = geometry, partial(new_allocator, self.factory, self.__name__)
        return FactoryStrategy(
            make(g.num_qps, g.qp_banks, g.reserved_qps), make(g.num_cqs, g.cq_banks, g.reserved_cqs)
        )


@dataclass
class FactoryStrategy:
    qpns: Any
    cqns: Any

    def alloc_qpn(self, request: QpRequest) -> int:
        return _number(self.qpns.alloc(), NoSpaceError)

    def free_qpn(self, qpn: int) -> None:
        self.qpns.free(qpn)

    def alloc_cqn(self, ctx: Context | None) -> int:
        return _number(self.cqns.alloc(), NoSpaceError)

    def free_cqn(self, cqn: int) -> None:
        self.cqns.free(cqn)

    def open_context(self, ctx: Context) -> None:
        pass

    def close_context(self, ctx: Context) -> None:
        pass

    # These two are properties, so that they exist only if the allocator has its method.

    @property
    def retire_qpn(self) -> Any:
        return self.qpns.retire

    @property
    def claim_qpn(self) -> Any:
        claim = self.qpns.claim
        return lambda qpn, request: _number(claim(qpn) or 0, InUseError)


def _number(result: Any, refusal: type[Exception]) -> int:
    if result is None or (isinstance(result, int | Real) and float(result) < 0):
        raise refusal(f"the allocator refused with {result}")
    return cast(int, result)  # The numbering engine checks it.
