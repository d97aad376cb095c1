"""`DeviceMachine` and `check_strategy`: check a strategy on a device.

`Device` itself refuses a number that is out of range, reserved or in use. The machine adds the
checks that need more than one call: balance, early refusals, and leaks. It keeps no list of objects
of its own but reads the device, so a user's rule may create, destroy or copy as it likes.
"""

import sys
from collections.abc import Callable, Iterable, Sequence, Sized
from functools import partial
from inspect import signature
from itertools import groupby, product, takewhile
from math import inf
from operator import add, attrgetter
from random import Random
from typing import Any, ClassVar, cast

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from bankalloc._core.arguments import integer
from bankalloc._errors import InUseError, NoSpaceError
from bankalloc.sim._device import Device
from bankalloc.sim._geometry import Geometry, counts_reserved, qp_layout
from bankalloc.sim._hooks import HOOK_NAMES, Hooks
from bankalloc.sim._objects import Context, Qp
from bankalloc.sim._strategies._base import StrategyClass

_DEFAULT_GEOMETRY = Geometry(num_qps=45, num_cqs=14, reserved_qps=3, reserved_cqs=1)
_MAX_FILLED = 2048  # The search for leaks creates at most this many queues of each kind.
_CLAIM_REFUSALS = (InUseError, NoSpaceError, ValueError, NotImplementedError)

_PICKS = st.integers(0, 20)
_BURSTS = st.sampled_from([1, 1, 2, 3, 9, 50])
_FAILING = st.sampled_from([None, None, None, None, "pre", "post"])


class _HookError(Exception):
    pass


class _FailingHooks(Hooks):
    failing: str | None = None  # "pre" or "post": the hooks that fail.

    def __init__(self) -> None:
        self.qpns: set[int] = set()  # Every QPN that was handed out.
        for name in HOOK_NAMES:
            setattr(self, name, partial(_FailingHooks._run, self, name))

    def _run(self, name: str, subject: Any = None) -> None:
        if name == "post_create_qp" and not subject.special:
            self.qpns.add(subject.qpn)
        if self.failing and name.startswith(self.failing):
            raise _HookError


class DeviceMachine(RuleBasedStateMachine):
    """A state machine that checks a strategy. Subclass it, set `strategy`, and add rules.

    The other class attributes are `check_strategy`'s keywords. A rule can use `self.device`.
    At the end everything is destroyed, and the device must take as many queues as a new one.
    """

    strategy: ClassVar[Any] = None
    geometry: ClassVar[Geometry | None] = None
    time_wait: ClassVar[float] = 0
    balanced: ClassVar[bool] = False
    refuses_early: ClassVar[bool] = True
    _partial_fill = 128  # How many queues of a kind fill a table that is larger than _MAX_FILLED.

    def __init__(self) -> None:
        super().__init__()
        self.device = self.__new_device()
        self.__outer_error = sys.exception()
        self.__ways = ["with"] if counts_reserved(self.device.geometry) else ["with", "without"]

    @rule(failing=_FAILING)
    def open_context(self, failing: str | None) -> None:
        """`failing` says whether the call's `pre` or `post` hook raises, here and below."""
        self.__call(failing, self.device.open_context)

    # No precondition is a lambda, because older Hypothesis parses a lambda's source at every step.
    @precondition(attrgetter("device.contexts"))
    @rule(pick=_PICKS, failing=_FAILING)
    def close_context(self, pick: int, failing: str | None) -> None:
        """Close a context with whatever it holds."""
        self.__call(
            failing, self.device.close_context, _chosen(self.device.contexts.values(), pick)
        )

    @rule(pick=_PICKS, count=_BURSTS, failing=_FAILING)
    def create_cqs(self, pick: int, count: int, failing: str | None) -> None:
        """Create CQs for a context or for the kernel."""
        self.__create_cqs(_chosen([None, *self.device.contexts.values()], pick), count, failing)

    @rule(send=_PICKS, recv=_PICKS, kind=st.integers(0, 3), count=_BURSTS, failing=_FAILING)
    def create_qps(self, send: int, recv: int, kind: int, count: int, failing: str | None) -> None:
        """Create QPs with no CQ, one or two. Most are RC with one SGE."""
        device = self.device
        send_cq = _chosen([*device.cqs.values(), None], send)
        ctx = send_cq.ctx if send_cq else _chosen([None, *device.contexts.values()], recv)
        recv_cq = _chosen([send_cq, *(cq for cq in device.cqs.values() if cq.ctx is ctx)], recv)
        type, sges = [("RC", 1), ("RC", 1), ("RC", 4), ("UD", 1)][kind]
        self.__create_qps((ctx, type, send_cq, recv_cq, sges), count, failing)

    @rule(pick=st.integers(-3, 60), failing=_FAILING)
    def claim_qpn(self, pick: int, failing: str | None) -> None:
        """Create a QP with a chosen number, near either end of the table. It may be refused."""
        device, g = self.device, self.device.geometry
        if _may_claim(device.strategy):
            qpn = g.reserved_qps + pick % max(g.num_qps - g.reserved_qps, 1)
            self.__call(failing, device.create_qp, qpn=qpn)

    @precondition(attrgetter("device.qps"))
    @rule(pick=_PICKS, count=_BURSTS, failing=_FAILING)
    def destroy_qps(self, pick: int, count: int, failing: str | None) -> None:
        """Destroy QPs, starting at any of them."""
        for _ in range(min(count, len(self.device.qps))):
            self.__call(failing, self.device.destroy_qp, _chosen(self.device.qps.values(), pick))

    @precondition(attrgetter("device.cqs"))
    @rule(pick=_PICKS, failing=_FAILING)
    def destroy_cq(self, pick: int, failing: str | None) -> None:
        """Destroy a CQ, after the QPs that use it."""
        cq = _chosen(self.device.cqs.values(), pick)
        for qp in [qp for qp in self.device.qps.values() if cq in (qp.send_cq, qp.recv_cq)]:
            self.__call(None, self.device.destroy_qp, qp)
        self.__call(failing, self.device.destroy_cq, cq)

    @precondition(attrgetter("device.time_wait"))
    @rule(part=st.sampled_from([0.25, 0.5, 1]))
    def advance(self, part: float) -> None:
        """Let a part of the time-wait pass."""
        self.__call(None, self.device.advance, self.device.now + part * self.device.time_wait)

    def teardown(self) -> None:
        """Destroy everything, and look for leaks."""
        if sys.exception() is not self.__outer_error:  # A rule has failed.
            return
        self.__empty()
        self.__fill()  # So that every number has been freed once, whatever the rules did.
        self.__empty()
        freed = set(cast(_FailingHooks, self.device.hooks).qpns)
        used = self.__fill()
        freed -= self.device.qps.keys()
        self.__empty()
        # In a table that is too large to fill, only a claim shows that a freed QPN is still held.
        g = self.device.geometry
        suspects = freed if g.num_qps - g.reserved_qps > _MAX_FILLED else ()
        held = [qpn for qpn in sorted(suspects) if not self.__claim_and_destroy(qpn)]
        self.device = self.__new_device()
        leaked = "a {}N has leaked: after everything was destroyed, the device {}"
        for kind, new in self.__fill().items():
            if used[kind] < new:
                took = f"took {used[kind]} {kind}s, but a new one takes {new}"
                raise AssertionError(leaked.format(kind, took))
        self.device = self.__new_device()
        for qpn in filter(self.__claim_and_destroy, held):
            refused = f"refused create_qp(qpn={qpn}), but a new one accepts that"
            raise AssertionError(leaked.format("QP", refused))

    def __claim_and_destroy(self, qpn: int) -> bool:
        qp = _may_claim(self.device.strategy) and self.__call(None, self.device.create_qp, qpn=qpn)
        self.__empty()
        return isinstance(qp, Qp)

    def __new_device(self) -> Device:
        # Through the class, so that a plain function does not become a method.
        strategy = vars(self).get("strategy", type(self).strategy)
        geometry = _DEFAULT_GEOMETRY if self.geometry is None else self.geometry
        return Device(strategy, geometry, hooks=_FailingHooks(), time_wait=self.time_wait)

    def __empty(self) -> None:
        device = self.device
        for destroy, objects in (
            (device.close_context, device.contexts),
            (device.destroy_qp, device.qps),
            (device.destroy_cq, device.cqs),
        ):
            for each in list(objects.values()):
                self.__call(None, destroy, each)
        self.__call(None, device.advance, device.now + device.time_wait)

    def __fill(self) -> dict[str, int]:
        """Fill the device, and return how many CQs and QPs it took.

        A strategy may tie a context or a type of QP to some banks, so this uses several of each.
        """
        device, g = self.device, self.device.geometry
        contexts = [self.__call(None, device.open_context) for _ in range(2 * g.cq_banks)]
        creates = [partial(self.__create_cqs, ctx) for ctx in [None, *contexts]]
        self.__repeat(creates, device.cqs, g.num_cqs - g.reserved_cqs)
        kinds = product(("UD", "RC"), [*device.cqs.values(), None])
        creates = [partial(self.__create_qps, (cq and cq.ctx, t, cq, cq, 1)) for t, cq in kinds]
        self.__repeat(creates, device.qps, g.num_qps - g.reserved_qps)
        return {"CQ": len(device.cqs), "QP": len(device.qps)}

    def __repeat(self, creates: list[Any], live: Sized, room: int) -> None:
        """Create until each kind is refused. In too large a table, take turns up to a limit."""
        count, limit = (room + 1, inf) if room <= _MAX_FILLED else (1, self._partial_fill)
        creates = creates if room <= _MAX_FILLED else Random(0).sample(creates, len(creates))
        while creates:
            creates = [create for create in creates if len(live) < limit and create(count, None)]

    def __create_cqs(self, ctx: Context | None, count: int, failing: str | None) -> bool:
        """False if one was refused, here and below."""
        device, g = self.device, self.device.geometry
        for _ in range(count):
            if isinstance(self.__call(failing, device.create_cq, ctx), NoSpaceError):
                self.__check_refusal("CQ", g.num_cqs - g.reserved_cqs - len(device.cqs))
                return False
        return True

    def __create_qps(self, arguments: tuple[Any, ...], count: int, failing: str | None) -> bool:
        device, g = self.device, self.device.geometry
        layout, banks = qp_layout(g), range(g.qp_banks)
        reserved = [layout.slots_below(g.reserved_qps, bank) for bank in banks]
        usable = [layout.slots_below(g.num_qps, bank) for bank in banks]
        for qpn in device.waiting:
            usable[layout.bank_of(qpn)] -= 1
        for _ in range(count):
            loads = list(map(add, live := device.qp_loads, reserved))
            qp = self.__call(failing, device.create_qp, *arguments)
            if isinstance(qp, NoSpaceError):
                self.__check_refusal("QP", sum(usable) - sum(loads))
                return False
            if qp and self.balanced:
                with_room = [bank for bank in banks if loads[bank] < usable[bank]]
                self.__check_balance(qp, with_room, {"with": loads, "without": live})
        return True

    def __check_balance(self, qp: Qp, banks: list[int], loads: dict[str, Sequence[int]]) -> None:
        """Off hns, a strategy may count the reserved numbers or not, but must keep to one way."""
        for way in list(self.__ways):
            if loads[way][qp.bank] != min(loads[way][bank] for bank in banks):
                self.__ways.remove(way)
        if not self.__ways:
            raise AssertionError(
                f"QP {qp.qpn} went to bank {qp.bank}, which is not a least-loaded one"
                f" with room: {way} the reserved numbers, the loads were {list(loads[way])}"
            )

    def __check_refusal(self, kind: str, free: int) -> None:
        if free and not self.refuses_early:
            raise AssertionError(f"a {kind} was refused, but {free} {kind}Ns are free")

    def __call(
        self, failing: str | None, call: Callable[..., Any], *given: Any, **named: Any
    ) -> Any:
        """The call's result; None if a hook failed; or, for a create, the error that refused it."""
        hooks: Any = self.device.hooks
        hooks.failing, name = failing, call.__name__
        try:
            return call(*given, **named)
        except _HookError:
            return None
        except Exception as error:
            if isinstance(error, _CLAIM_REFUSALS if named else NoSpaceError) and "create_" in name:
                return error
            arguments = signature(call).bind(*given, **named).arguments
            listed = ", ".join(f"{key}={each!r}" for key, each in arguments.items())
            raise AssertionError(f"{name} raised {error!r}, in {name}({listed})") from error
        finally:
            hooks.failing = None


def _may_claim(strategy: object) -> bool:
    """Not if a user's class has its own `alloc_qpn`, and only inherits `claim_qpn`."""
    for cls in takewhile(lambda cls: "claim_qpn" not in vars(cls), type(strategy).__mro__):
        if "alloc_qpn" in vars(cls) and not cls.__module__.startswith("bankalloc."):
            return False
    return callable(getattr(strategy, "claim_qpn", None))


def _chosen(items: Iterable[Any], pick: int) -> Any:
    listed = list(items)
    return listed[pick % len(listed)]


def check_strategy(
    strategy: str | StrategyClass,
    *,
    geometry: Geometry | None = None,
    time_wait: float = 0,
    balanced: bool = False,
    refuses_early: bool = True,
    seed: int = 0,
    max_examples: int = 100,
) -> None:
    """Fuzz a strategy on a device whose hooks sometimes fail.

    Its numbers must be valid, it must not raise, and it must not leak any.

    Args:
        geometry: by default, 45 QPNs and 14 CQNs. With more than 2,048, a leak shows only in a
            smaller pool of the strategy's own, or through `claim_qpn`.
        time_wait: the device's time-wait.
        balanced: check that each QP goes to a least-loaded bank that has room.
        refuses_early: whether a create may be refused while a number is free.
        seed: chooses the examples.
        max_examples: how many to run.

    Raises:
        AssertionError: a fault. Its notes have the shortest sequence found.

    Examples:
        >>> check_strategy("banked", balanced=True, refuses_early=False, max_examples=10)
    """
    __tracebackhide__ = True
    options = {"strategy": strategy, "geometry": geometry, "time_wait": time_wait}
    options |= {"balanced": balanced, "refuses_early": refuses_early}
    machine = type("DeviceMachine", (DeviceMachine,), options)
    first = machine()  # A bad argument is the caller's error, and not a fault to search for.
    first._partial_fill = _MAX_FILLED
    settings = hypothesis.settings(
        max_examples=integer("max_examples", max_examples, 1),
        stateful_step_count=30,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    try:
        first.teardown()  # Hypothesis would put needless steps before a fault that this shows.
        run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=settings)
    except AssertionError as fault:
        notes = getattr(fault, "__notes__", ["Filling and emptying a new device shows this."])
        runs = [(note, len(list(same))) for note, same in groupby(notes)]
        fault.__notes__ = [note if n == 1 else f"for _ in range({n}): {note}" for note, n in runs]
        raise
