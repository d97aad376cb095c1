"""`AllocatorMachine` has the kit's checks as a Hypothesis state machine, to which users add rules.

A user's rule may change the allocator, the live IDs or the size in ways that the model knows
nothing of. So each of our own rules first brings the model in line with those three attributes,
and then makes its calls through the same `Trial` as `check_allocator`.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from random import Random
from typing import Any, ClassVar

from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from bankalloc.sim._strategies._factory import close, new_allocator
from bankalloc.testing._calls import Caller, FaultError, subject_for
from bankalloc.testing._cases import ALLOC, FREE_NEWEST
from bankalloc.testing._hints import with_hints
from bankalloc.testing._trial import Trial

_OPTIONS = ("balanced", "bad_frees", "no_space", "not_allocated", "num_banks", "reserved", "fill")
_MAX_RESERVED = 12
_MAX_FINAL_FILL = 4096

# Most tables span a few words of 64 bits. Small ones come first, so that a report shrinks to one.
_SIZES = st.sampled_from([*range(1, 25), *range(130, 301)])
_BURSTS = st.sampled_from([1, 1, 2, 3, 5, 9, 20, 65, 130, 300])


class AllocatorMachine(RuleBasedStateMachine):
    """This state machine checks an allocator. Subclass it, set `factory`, and add rules.

    `options` may have `check_allocator`'s `balanced`, `bad_frees`, `no_space`, `not_allocated`,
    `num_banks`, `reserved` and `fill`.

    A rule can use and change `self.allocator`, the set `self.live`, and `self.size`, below which
    new IDs must be. The checks follow them. It can read `self.num_banks` and `self.reserved`.
    """

    factory: ClassVar[Any] = None
    options: ClassVar[Mapping[str, Any]] = {}

    allocator: Any
    live: set[int]
    size: int
    num_banks: int
    reserved: int

    def __init__(self) -> None:
        super().__init__()
        if unknown := [name for name in self.options if name not in _OPTIONS]:
            raise ValueError(f"options has {unknown[0]!r}, but may only have {', '.join(_OPTIONS)}")
        # Read it from the class, so that a plain function does not become a method.
        factory = vars(self).get("factory", type(self).factory)
        passed = frozenset([*self.options, "size"])  # It has no option size for a report to name.
        self.__subject = subject_for(factory, **self.options, passed=passed)
        self.__trial: Trial | None = None
        self.__caller = Caller(self.__subject)
        self.__outside: set[int] = set()  # These IDs are live, but no longer in the table.
        self.__outer_error = sys.exception()

    @initialize(size=_SIZES, num_banks=st.integers(1, 9), reserved=st.integers(0, _MAX_RESERVED))
    def make_allocator(self, size: int, num_banks: int, reserved: int) -> None:
        """Call the factory."""
        subject = self.__subject
        self.num_banks = subject.num_banks or num_banks
        self.reserved = min(reserved, size) if subject.reserved is None else subject.reserved
        self.size = size + self.reserved if self.reserved > min(size, _MAX_RESERVED) else size
        self.live = set()
        dims = self.size, self.num_banks, self.reserved
        try:
            self.allocator = new_allocator(subject.factory, subject.name, *dims)
        except ValueError:
            assume(self.size > self.reserved)  # It may refuse a table with no free ID.
            raise

    @rule(count=_BURSTS)
    def alloc_some(self, count: int) -> None:
        """Allocate this many IDs, or until one call has been refused."""
        with self.__checking() as trial:
            for _ in range(min(count, trial.model.available + 1)):
                trial.run(ALLOC)

    @rule(count=_BURSTS, order=st.sampled_from(["lowest", "highest"]) | st.integers(0, 99))
    def free_some(self, count: int, order: str | int) -> None:
        """Free live IDs: the lowest, the highest, or those that this seed chooses."""
        ids = sorted(self.live, reverse=order == "highest")
        if isinstance(order, int):
            Random(order).shuffle(ids)
        with self.__checking() as trial:
            for id in ids[:count]:
                if id in trial.model:
                    trial.give_back(id)
                else:
                    self.__caller.succeed("free", id)
                    self.__outside.remove(id)
                    trial.model.add_load(id, -1)

    @rule(count=_BURSTS)
    def alloc_and_free(self, count: int) -> None:
        """Allocate and free at once, which moves a cyclic allocator round its table."""
        with self.__checking() as trial:
            for _ in range(count if trial.model.available else 0):
                trial.run(ALLOC)
                trial.run(FREE_NEWEST)

    @rule(pick=st.integers(0, 300))
    def free_one_that_is_not_live(self, pick: int) -> None:
        """Free an ID that is not live. That must be refused, and change nothing."""
        with self.__checking() as trial:
            id = trial.model.nth_not_taken(pick)
            if id not in self.live:
                trial.refuse_release(id)

    def teardown(self) -> None:
        """Fill the table, which shows any ID that was lost, and close the allocator."""
        if not hasattr(self, "allocator"):
            return
        try:
            if sys.exception() is self.__outer_error:  # No rule has failed.
                AllocatorMachine.alloc_some(self, _MAX_FINAL_FILL)
        finally:
            close(self.allocator)

    @contextmanager
    def __checking(self) -> Iterator[Trial]:
        """Give a trial whose model has the present size and live IDs."""
        dims = max(self.size, self.reserved), self.num_banks, self.reserved
        trial = self.__trial
        if (
            not trial
            or trial.model.size != dims[0]
            or self.live != self.__outside.union(trial.model)
        ):
            if trial:
                self.__caller.calls.add("a user's rule")
            trial = self.__trial = Trial(self.__subject, dims, self.__caller)
            self.__outside = {id for id in self.live if not self.reserved <= id < self.size}
            for id in self.live:
                if id in self.__outside:
                    trial.model.add_load(id, 1)
                else:
                    trial.model.claim(id)
        self.__caller.instance = self.allocator
        try:
            yield trial
        except FaultError as fault:
            state = f"size {self.size}, {self.num_banks} banks, {self.reserved} reserved"
            fault.calls = self.__caller.calls
            problem = with_hints(fault, self.__subject)
            raise AssertionError(f"{problem} ({state})") from fault.__cause__
        self.size = self.size if trial.model.size == dims[0] else trial.model.size  # It has grown.
        self.live.clear()
        self.live.update(trial.model, self.__outside)
