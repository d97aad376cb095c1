"""`DeviceMachine` and `check_strategy` check a strategy on a device.

`Device` itself refuses a number that is out of range, reserved or in use. The machine adds the
checks that need more than one call: balance, early refusals, and leaks. It keeps no list of objects
of its own but reads the device, so a user's rule may create, destroy or copy as it likes.
"""

import sys
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from inspect import signature
from itertools import groupby, product
from math import inf
from operator import add, attrgetter
from random import Random
from typing import Any, ClassVar, cast

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bankalloc._core.arguments import integer
from bankalloc._errors import InUseError, NoSpaceError
from bankalloc.sim._device import Device
from bankalloc.sim._geometry import Geometry, counts_reserved, qp_layout
from bankalloc.sim._hooks import HOOK_NAMES, Hooks
from bankalloc.sim._objects import Owner, Qp
from bankalloc.sim._refusal import Method
from bankalloc.sim._strategies._base import StrategyClass

_DEFAULT_GEOMETRY = Geometry(num_qps=45, num_cqs=14, reserved_qps=3, reserved_cqs=1)
_MAX_FILLED = 2048  # The search for leaks creates at most this many queues of each kind.
_SMALL_ROOM = 1024  # The device that stands in for a larger one has so many free numbers.
_WAIT = 2
_CLAIM_REFUSALS = (InUseError, NoSpaceError, ValueError, NotImplementedError)

Failing = str | None  # This is "pre" or "post" if those hooks raise.

_PICKS = st.integers(0, 20)
_BURSTS = st.sampled_from([1, 1, 2, 3, 9, 50])
_FAILING = st.sampled_from([None, None, None, None, "pre", "post"])


class _HookError(Exception):
    pass


class _FailingHooks(Hooks):
    failing: Failing = None

    def __init__(self) -> None:
        self.qpns: set[int] = set()  # This has every QPN that was handed out.
        for name in HOOK_NAMES:
            setattr(self, name, partial(_FailingHooks._run, self, name))

    def _run(self, name: str, subject: Any = None) -> None:
        if name == "post_create_qp" and not subject.special:
            self.qpns.add(subject.qpn)
        if self.failing and name.startswith(self.failing):
            raise _HookError


class DeviceMachine(RuleBasedStateMachine):
    """This state machine checks a strategy. Subclass it, set `strategy`, and add rules.

    The other class attributes are `check_strategy`'s keywords. A rule can use `self.device`.
    At the end everything is destroyed, and the device must take as many queues as a new one.
    """

    strategy: ClassVar[Any] = None
    geometry: ClassVar[Geometry | None] = None
    time_wait: ClassVar[float | None] = None
    balanced: ClassVar[bool] = False
    refuses_early: ClassVar[bool] = True
    __passed: ClassVar[tuple[object, ...]] = ()  # These settings last passed `_check_new_devices`.

    def __init__(self) -> None:
        super().__init__()
        given = _DEFAULT_GEOMETRY if self.geometry is None else self.geometry
        self.__waits = [0, _WAIT] if self.time_wait is None else [self.time_wait]
        self.__first = self.__use_new_device(given, self.__waits[0])
        self.__geometries = list(dict.fromkeys([given, _small(given)]))
        self.__outer_error = sys.exception()
        self.__ways = ["with"] if counts_reserved(given) else ["with", "without"]
        self.__has_claimed = False
        self.__partial_fill = 128  # So many queues stand for a full table above _MAX_FILLED.

    @initialize(wait=st.booleans(), small=st.sampled_from([False] * 7 + [True]))
    def choose_device(self, wait: bool, small: bool) -> None:
        """Choose whether this example has a wait and, in place of a large device, a small one."""
        device = self.device
        if device is self.__first and not (device.contexts or device.cqs or device.qps):
            time_wait = self.__waits[-1 if wait else 0]
            self.__use_new_device(self.__geometries[-1 if small else 0], time_wait)

    @rule(failing=_FAILING)
    def open_context(self, failing: Failing) -> None:
        """Open a context.

        In each rule, `failing` says whether the `pre` or the `post` hook raises.
        """
        self.__call(self.device.open_context, failing=failing)

    # No precondition is a lambda, because older Hypothesis parses a lambda's source at every step.
    @precondition(attrgetter("device.contexts"))
    @rule(pick=_PICKS, failing=_FAILING)
    def close_context(self, pick: int, failing: Failing) -> None:
        """Close a context with whatever it holds."""
        self.__call(
            self.device.close_context, _chosen(self.device.contexts.values(), pick), failing=failing
        )

    @rule(pick=_PICKS, count=_BURSTS, failing=_FAILING)
    def create_cqs(self, pick: int, count: int, failing: Failing) -> None:
        """Create CQs for a context or for the kernel."""
        self.__create_cqs(_chosen([None, *self.device.contexts.values()], pick), count, failing)

    @rule(send=_PICKS, recv=_PICKS, kind=st.integers(0, 3), count=_BURSTS, failing=_FAILING)
    def create_qps(self, send: int, recv: int, kind: int, count: int, failing: Failing) -> None:
        """Create QPs with no CQ, one or two. Most are RC with one SGE."""
        device = self.device
        send_cq = _chosen([*device.cqs.values(), None], send)
        ctx = send_cq.ctx if send_cq else _chosen([None, *device.contexts.values()], recv)
        recv_cq = _chosen([send_cq, *(cq for cq in device.cqs.values() if cq.ctx is ctx)], recv)
        type, sges = [("RC", 1), ("RC", 1), ("RC", 4), ("UD", 1)][kind]
        self.__create_qps((ctx, type, send_cq, recv_cq, sges), count, failing)

    @rule(pick=st.integers(-3, 60), failing=_FAILING)
    def claim_qpn(self, pick: int, failing: Failing) -> None:
        """Create a QP with a chosen number, near either end of the table. It may be refused."""
        device = self.device
        g = device.geometry
        if _has(device, "claim_qpn"):
            qpn = g.reserved_qps + pick % max(_qp_room(g), 1)
            self.__call(device.create_qp, qpn=qpn, failing=failing)

    @precondition(attrgetter("device.qps"))
    @rule(pick=_PICKS, count=_BURSTS, failing=_FAILING)
    def destroy_qps(self, pick: int, count: int, failing: Failing) -> None:
        """Destroy QPs, starting at any of them."""
        for _ in range(min(count, len(self.device.qps))):
            self.__call(
                self.device.destroy_qp, _chosen(self.device.qps.values(), pick), failing=failing
            )

    @precondition(attrgetter("device.cqs"))
    @rule(pick=_PICKS, failing=_FAILING)
    def destroy_cq(self, pick: int, failing: Failing) -> None:
        """Destroy a CQ, after the QPs that use it."""
        cq = _chosen(self.device.cqs.values(), pick)
        for qp in [qp for qp in self.device.qps.values() if cq in (qp.send_cq, qp.recv_cq)]:
            self.__call(self.device.destroy_qp, qp)
        self.__call(self.device.destroy_cq, cq, failing=failing)

    @precondition(attrgetter("device.time_wait"))
    @rule(part=st.sampled_from([0.25, 0.5, 1]))
    def advance(self, part: float) -> None:
        """Let a part of the time-wait pass."""
        self.__call(self.device.advance, self.device.now + part * self.device.time_wait)

    def teardown(self) -> None:
        """Destroy everything, and look for leaks."""
        if sys.exception() is self.__outer_error:  # No rule has failed.
            self.__check_device()
            self._check_new_devices()

    def _check_new_devices(self) -> None:
        """Check a new device of each size and wait, since the examples may never choose one.

        That is slow, so the class remembers a pass. It never remembers a fault, which Hypothesis
        must be able to repeat.
        """
        cls = type(self)
        subject = (cls, cls.strategy, cls.geometry, cls.time_wait, cls.balanced, cls.refuses_early)
        if cls.__passed != subject:
            self.__partial_fill = _MAX_FILLED
            for geometry, wait in product(self.__geometries, self.__waits):
                self.__use_new_device(geometry, wait)
                self.__has_claimed = False
                self.__check_device()
            cls.__passed = subject

    def __check_device(self) -> None:
        """Empty the device and look for leaks, and then check claims and retiring on new ones."""
        self.__empty()
        self.__fill()  # Every number is then freed once, whatever the rules did.
        self.__empty()
        freed = set(cast(_FailingHooks, self.device.hooks).qpns)
        used = self.__fill()
        self.__empty()
        g = self.device.geometry
        wait = self.device.time_wait
        # A strategy for a large device may keep the latest numbers back, until the next fill.
        later = self.__fill() if g != self.__geometries[0] else None
        # In a table that is too large to fill, only a claim shows that a freed QPN is still held.
        suspects = freed - used["QP"] if _qp_room(g) > _MAX_FILLED else ()
        held = [qpn for qpn in sorted(suspects) if not self.__claim_and_destroy(qpn)]

        self.__use_new_device(g, wait)
        leaked = "a {}N has leaked: after everything was destroyed, the device {}"
        rooms = {"CQ": _cq_room(g), "QP": _qp_room(g)}
        for kind, new in self.__fill().items():
            if rooms[kind] and not new:
                raise self.__fault(f"a new device refused every {kind}")
            if len(used[kind]) < len(new) and (not later or new - used[kind] - later[kind]):
                took = f"took {len(used[kind])} {kind}s, but a new one takes {len(new)}"
                raise self.__fault(leaked.format(kind, took))
        self.__use_new_device(g, wait)
        for qpn in filter(self.__claim_and_destroy, held):
            refused = f"refused create_qp(qpn={qpn}), but a new one accepts that"
            raise self.__fault(leaked.format("QP", refused))
        self.__check_claim(g, wait)
        if wait and (self.balanced or _has(self.device, "retire_qpn")):
            self.__check_retire(g, wait)

    def __check_claim(self, geometry: Geometry, wait: float) -> None:
        """Check that a new device accepts a claim of the QPN that it would have given."""
        self.__use_new_device(geometry, wait)
        qp = self.__call(self.device.create_qp)
        self.__use_new_device(geometry, wait)
        can_claim = _has(self.device, "claim_qpn")
        if isinstance(qp, Qp) and can_claim and not self.__claim_and_destroy(qp.qpn):
            raise self.__fault(f"a new device refused create_qp(qpn={qp.qpn})")

    def __check_retire(self, geometry: Geometry, wait: float) -> None:
        """Check that a strategy which refills the emptiest bank also does so under a wait."""
        banks = range(min(geometry.qp_banks, 8))
        has_room = _qp_room(geometry) >= 5 * geometry.qp_banks
        if len(banks) < 4 or not has_room:  # On fewer banks, chance could pass for balance.
            return
        if all(self.__refills(geometry, 0, bank) for bank in banks):
            for bank in banks:
                if not self.__refills(geometry, wait, bank):
                    raise self.__fault(
                        f"after retire_qpn, the waiting QPNs of bank {bank} still count as load"
                    )

    def __refills(self, geometry: Geometry, wait: float, bank: int) -> bool:
        """Return whether the next QP goes to a bank that was emptied."""
        device = self.__use_new_device(geometry, wait)
        self.__create_qps((), 4 * geometry.qp_banks)
        others = [qp for qp in device.qps.values() if qp.bank != bank]
        emptied = [qp for qp in device.qps.values() if qp.bank == bank]
        # The other two mislead a strategy that reuses the lowest, the oldest or the newest number.
        for qp in [*others[:1], *emptied, *others[-1:]] if len(others) > 1 else ():
            self.__call(device.destroy_qp, qp)
        return self.__create_qps((), 1) and list(device.qps.values())[-1].bank == bank

    def __claim_and_destroy(self, qpn: int) -> bool:
        qp = _has(self.device, "claim_qpn") and self.__call(self.device.create_qp, qpn=qpn)
        self.__empty()
        return isinstance(qp, Qp)

    def __use_new_device(self, geometry: Geometry, wait: float) -> Device:
        # Read it from the class, so that a plain function does not become a method.
        strategy = vars(self).get("strategy", type(self).strategy)
        self.device = Device(strategy, geometry, hooks=_FailingHooks(), time_wait=wait)
        return self.device

    def __fault(self, problem: str) -> AssertionError:
        """Return an error with the problem, and how to leave out what the kit chose to check."""
        device = self.device
        lines = [problem]
        if device.geometry != self.__geometries[0]:
            lines.append(f"That is on a device small enough to fill: {device.geometry}")
        if self.__has_claimed:
            lines.append(
                "If the strategy cannot take a chosen QPN, set claim_qpn = None in its class"
            )
        if device.time_wait and _has(device, "retire_qpn"):
            lines.append("If it cannot retire a QPN, set retire_qpn = None in its class")
        if device.time_wait and self.time_wait is None:
            lines.append(
                "This example has a time-wait. If it is never used with one, pass time_wait=0"
            )
        return AssertionError("\n".join(lines))

    def __empty(self) -> None:
        device = self.device
        for destroy, objects in (
            (device.close_context, device.contexts),
            (device.destroy_qp, device.qps),
            (device.destroy_cq, device.cqs),
        ):
            for each in list(objects.values()):
                self.__call(destroy, each)
        self.__call(device.advance, device.now + device.time_wait)

    def __fill(self) -> dict[str, set[int]]:
        """Fill the device, and return the CQNs and QPNs that it then has.

        A strategy may tie a context or a type of QP to some banks, so this uses several of each.
        """
        device = self.device
        g = device.geometry
        contexts = [self.__call(device.open_context) for _ in range(2 * g.cq_banks)]
        creates = [partial(self.__create_cqs, ctx) for ctx in [None, *contexts]]
        self.__repeat(creates, device.cqs, _cq_room(g))
        kinds = product(("UD", "RC"), [*device.cqs.values(), None])
        creates = [partial(self.__create_qps, (cq and cq.ctx, t, cq, cq, 1)) for t, cq in kinds]
        self.__repeat(creates, device.qps, _qp_room(g))
        return {"CQ": set(device.cqs), "QP": set(device.qps)}

    def __repeat(self, creates: list[partial[bool]], live: Sized, room: int) -> None:
        """Create until each kind is refused. In too large a table, take turns up to a limit."""
        count = room + 1
        limit = inf
        if room > _MAX_FILLED:
            count = 1
            limit = self.__partial_fill
            creates = Random(0).sample(creates, len(creates))
        while creates:
            creates = [create for create in creates if len(live) < limit and create(count)]

    def __create_cqs(self, ctx: Owner, count: int, failing: Failing = None) -> bool:
        """Create this many CQs. Return False as soon as one is refused."""
        device = self.device
        for _ in range(count):
            if isinstance(self.__call(device.create_cq, ctx, failing=failing), NoSpaceError):
                self.__check_refusal("CQ", _cq_room(device.geometry) - len(device.cqs))
                return False
        return True

    def __create_qps(
        self, arguments: Sequence[object], count: int, failing: Failing = None
    ) -> bool:
        device = self.device
        g = device.geometry
        layout = qp_layout(g)
        banks = range(g.qp_banks)
        reserved = [layout.slots_below(g.reserved_qps, bank) for bank in banks]
        usable = [layout.slots_below(g.num_qps, bank) for bank in banks]
        for qpn in device.waiting:
            usable[layout.bank_of(qpn)] -= 1
        for _ in range(count):
            live = device.qp_loads
            loads = list(map(add, live, reserved))
            qp = self.__call(device.create_qp, *arguments, failing=failing)
            if isinstance(qp, NoSpaceError):
                self.__check_refusal("QP", sum(usable) - sum(loads))
                return False
            if qp and self.balanced:
                with_room = [bank for bank in banks if loads[bank] < usable[bank]]
                self.__check_balance(qp, with_room, {"with": loads, "without": live})
        return True

    def __check_balance(self, qp: Qp, banks: list[int], loads: dict[str, Sequence[int]]) -> None:
        """Check a QP's bank.

        Off hns, the reserved numbers may count or not, but always in one way.
        """
        for way in list(self.__ways):
            if loads[way][qp.bank] != min(loads[way][bank] for bank in banks):
                self.__ways.remove(way)
        if not self.__ways:
            raise self.__fault(
                f"QP {qp.qpn} went to bank {qp.bank}, which is not a least-loaded one"
                f" with room: {way} the reserved numbers, the loads were {list(loads[way])}"
            )

    def __check_refusal(self, kind: str, free: int) -> None:
        if free and not self.refuses_early:
            raise self.__fault(f"a {kind} was refused, but {free} {kind}Ns are free")

    def __call(self, call: Method, *given: object, failing: Failing = None, **named: object) -> Any:
        """Return a call's result, None if a hook failed, or the error that refused a create."""
        hooks: Any = self.device.hooks
        hooks.failing = failing
        name = call.__name__
        self.__has_claimed |= "qpn" in named
        try:
            return call(*given, **named)
        except _HookError:
            return None
        except Exception as error:
            if isinstance(error, _CLAIM_REFUSALS if named else NoSpaceError) and "create_" in name:
                return error
            arguments = signature(call).bind(*given, **named).arguments
            listed = ", ".join(f"{key}={each!r}" for key, each in arguments.items())
            raise self.__fault(f"{name} raised {error!r}, in {name}({listed})") from error
        finally:
            hooks.failing = None


def _qp_room(geometry: Geometry) -> int:
    return geometry.num_qps - geometry.reserved_qps


def _cq_room(geometry: Geometry) -> int:
    return geometry.num_cqs - geometry.reserved_cqs


def _has(device: Device, method: str) -> bool:
    return getattr(device.strategy, method, None) is not None


def _small(geometry: Geometry) -> Geometry:
    """Return the same device, with each table that is too large to fill cut down."""
    if _qp_room(geometry) > _MAX_FILLED:
        geometry = replace(geometry, num_qps=geometry.reserved_qps + _SMALL_ROOM)
    if _cq_room(geometry) > _MAX_FILLED:
        geometry = replace(geometry, num_cqs=geometry.reserved_cqs + _SMALL_ROOM)
    return geometry


def _chosen(items: Iterable[Any], pick: int) -> Any:
    listed = list(items)
    return listed[pick % len(listed)]


def check_strategy(
    strategy: str | StrategyClass,
    *,
    geometry: Geometry | None = None,
    time_wait: float | None = None,
    balanced: bool = False,
    refuses_early: bool = True,
    seed: int = 0,
    max_examples: int = 100,
) -> None:
    """Fuzz a strategy on a device whose hooks sometimes fail.

    Its numbers must be valid, it must not raise, and it must not leak any. Its `claim_qpn` and
    `retire_qpn` are checked too, also if it inherits them, unless it sets them to None.

    Args:
        geometry: by default, 45 QPNs and 14 CQNs. With more than 2,048, some examples run on a
            device with the same banks that is small enough to fill.
        time_wait: the device's time-wait. By default, some examples have one and some have none.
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
    options = {
        "strategy": strategy,
        "geometry": geometry,
        "time_wait": time_wait,
        "balanced": balanced,
        "refuses_early": refuses_early,
    }
    machine = type("DeviceMachine", (DeviceMachine,), options)
    new = machine()  # A bad argument is the caller's error, and not a fault to search for.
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
        # Hypothesis would put needless steps before a fault that a new device shows.
        new._check_new_devices()
        run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=settings)
    except AssertionError as fault:
        notes = getattr(fault, "__notes__", ["Filling and emptying a new device shows this."])
        runs = [(note, len(list(same))) for note, same in groupby(notes)]
        fault.__notes__ = [note if n == 1 else f"for _ in range({n}): {note}" for note, n in runs]
        raise
