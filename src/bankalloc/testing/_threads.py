"""Run several threads on one allocator at once.

Python switches threads only at some instructions, so a narrow race can hide from any number of
tries. Each round therefore runs twice: with a tracer that forces thread switches between lines, and
with no tracer and more calls, for races in C.

The first round starts from an empty table. The second fills the table first, and each thread then
frees one ID and allocates one, so that all search for the same few free IDs. A refusal can be right
there, since other threads may take each ID just before it is found. It is a fault only if one
particular ID was free during the whole call.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import inf
from operator import index
from random import Random
from threading import Barrier, Thread
from time import sleep
from types import FrameType
from typing import Any

from bankalloc._core.arguments import Keywords
from bankalloc.testing._calls import REFUSED, Call, Caller, FaultError, Subject, whole_block
from bankalloc.testing._cases import ALLOC, Dimensions, room_of
from bankalloc.testing._trial import Trial

MAX_HELD = 4  # One thread holds at most this many IDs.
MAX_FILLED = 4096  # A table with up to so many free IDs is filled.

# All the threads together make this many calls in a round.
_TRACED_CALLS = 600
_PLAIN_CALLS = 12_000
_MAX_SWITCHES = 30  # One call has at most so many, so that a long search stays quick.


def race(subject: Subject, dims: Dimensions, threads: int, seed: int) -> None:
    """Run all the rounds on one table. Raise a FaultError for the first thing that goes wrong."""
    subject = replace(subject, reuse=None)  # The order of reuse is lost among threads.
    room = room_of(dims)
    for filled in (False, True) if threads < room <= MAX_FILLED else (False,):
        for traced, calls in ((True, _TRACED_CALLS), (False, _PLAIN_CALLS)):
            caller = Caller(subject)
            with caller.opened(dims):
                trial = Trial(subject, dims, caller)
                for _ in range(room if filled else 0):
                    trial.run(ALLOC)
                race = _Race(subject, dims, caller.instance, threads, list(trial.model))
                race.run(traced, max(calls // threads, 20), seed)
                _refill(Trial(subject, dims, caller), dims)


def _refill(trial: Trial, dims: Dimensions) -> None:
    """Fill the table. A race can lose an ID or a count, which shows only once it is full."""
    try:
        for _ in range(min(room_of(dims), MAX_FILLED) + 1):
            trial.run(ALLOC)
    except FaultError as wrong:
        raise FaultError(f"once every ID was freed, {wrong.problem}") from wrong.__cause__


@dataclass
class _FreePeriod:
    """An ID was surely free from the return of its free to the start of the call that took it."""

    id: int
    start: float = inf
    end: float = inf


class _Race:
    def __init__(
        self, subject: Subject, dims: Dimensions, instance: Any, threads: int, live: list[int]
    ) -> None:
        self._subject = subject
        self._instance = instance
        self._threads = threads
        self._size, self._banks, self._reserved = dims
        self._has_room_for_all = room_of(dims) >= MAX_HELD * threads
        self._live = live
        self._holders: dict[int, object] = dict.fromkeys(live)
        self._clock = count()  # It orders the starts and ends of calls.
        # This has each ID's block, if that must be freed whole.
        self._blocks: dict[int, list[int]] = {}
        self._periods: list[_FreePeriod] = []
        self._latest_period: dict[int, _FreePeriod] = {}
        self._refusals: list[tuple[int, int]] = []  # Each refused alloc has a start and an end.
        self._errors: list[BaseException] = []
        self._barrier = Barrier(threads)

    def run(self, traced: bool, calls: int, seed: int) -> None:
        # Threads would garble a log, and no sequence of calls repeats a race anyway.
        subject = replace(self._subject, log=None)
        workers = []
        for number in range(self._threads):
            random = Random(f"{seed} {number}")
            caller = _SwitchingCaller(subject, self._instance, random if traced else None)
            held = self._live[number :: self._threads]
            workers.append(
                Thread(target=self._work, args=(calls, held, caller, random), daemon=True)
            )
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        except BaseException as error:  # This is Ctrl-C, or a lack of threads.
            self._errors.append(error)
            self._barrier.abort()
            raise
        if self._errors:
            raise self._errors[0]
        for start, end in self._refusals:
            for period in self._periods:
                if period.start < start and end < period.end:
                    raise FaultError(f"alloc() refused, but ID {period.id} was free all that time")

    def _work(self, calls: int, held: list[int], caller: Caller, random: Random) -> None:
        share = len(held)
        try:
            self._barrier.wait()
            for _ in range(calls):
                if self._errors:
                    return
                if len(held) < share:
                    held += self._alloc_when_nearly_full(caller)
                elif not share and len(held) < MAX_HELD - 1 and random.random() < 0.6:
                    held += self._take(caller, random)
                elif held:
                    self._give_back(held, random.randrange(len(held)), caller, random)
            caller = Caller(replace(self._subject, log=None), self._instance) if share else caller
            while held:  # After a fill these are many, so they are not traced.
                self._give_back(held, -1, caller, random)
        except BaseException as error:
            self._errors.append(error)

    def _alloc_when_nearly_full(self, caller: Caller) -> list[int]:
        start = next(self._clock)
        result = caller.attempt("alloc")
        if result is REFUSED:
            self._refusals.append((start, next(self._clock)))
            return []
        (id,) = self._hold([result])
        if id in self._latest_period:  # Otherwise the table has grown.
            self._latest_period[id].end = start
        return [id]

    def _take(self, caller: Caller, random: Random) -> list[int]:
        low = self._reserved
        skipped = ["free_many", "retire", "snapshot"]
        if self._subject.bad_claims is not True:  # Then a claim does not tell who holds an ID.
            skipped.append("claim")
        others = [call for call in self._subject.calls if call not in skipped and self._size > low]
        call = random.choice(others) if others and random.random() < 0.5 else "alloc"
        near = min(low + random.randrange(MAX_HELD), self._size - 1)  # Where the others are too.
        if call == "claim":
            return [] if caller.attempt(call, near) is REFUSED else self._hold([near])
        arguments: dict[str, tuple[int, ...]] = {"alloc_many": (2,), "alloc_range": (low, near)}
        if call == "alloc_block":
            arguments[call] = (2, 1) if caller.takes_alignment else (2,)
        if call == "among":
            result = caller.attempt("alloc", among=[random.randrange(self._banks)])
        elif self._has_room_for_all and call in ("alloc", "alloc_many"):
            result = caller.succeed(call, *arguments.get(call, ()))
        else:
            result = caller.attempt(call, *arguments.get(call, ()))
        if result is REFUSED:
            return []
        if call == "alloc_block":
            result = whole_block(result, 2)
        ids = self._hold(result if call in ("alloc_block", "alloc_many") else [result])
        if call == "alloc_block" and caller.frees_blocks:
            self._blocks.update(dict.fromkeys(ids, ids))
        return ids

    def _hold(self, results: Any) -> list[int]:
        try:
            ids = list(map(index, results))
        except TypeError:
            raise FaultError(f"a thread got {results!r} as its IDs, and not integers") from None
        for id in ids:
            if id < self._reserved or (id >= self._size and self._subject.fill):
                raise FaultError(f"a thread got {id}, which is reserved or out of range")
            mark = object()
            if self._holders.setdefault(id, mark) is not mark:
                raise FaultError(f"ID {id} was held twice")
        return ids

    def _give_back(self, held: list[int], place: int, caller: Caller, random: Random) -> None:
        if block := self._blocks.get(held[place]):  # No block is taken in a table that was filled.
            for id in block:
                held.remove(id)
                del self._blocks[id], self._holders[id]
            caller.succeed("free_block", block[0], len(block))
            return
        id = held.pop(place)
        if "retire" in self._subject.calls and random.random() < 0.3:
            caller.succeed("retire", id)
        period = self._latest_period[id] = _FreePeriod(id)
        self._periods.append(period)
        del self._holders[id]
        if "free_many" in self._subject.calls and random.random() < 0.3:
            caller.succeed("free_many", [id])
        else:
            caller.succeed("free", id)
        period.start = next(self._clock)


class _SwitchingCaller(Caller):
    """With a random generator, this forces thread switches between the lines of each call."""

    def __init__(self, subject: Subject, instance: Any, random: Random | None) -> None:
        super().__init__(subject, instance)
        self._random = random
        self._switches = 0

    def _bound(self, name: str, given: Sequence[Any], named: Keywords) -> Call:
        call = super()._bound(name, given, named)

        def traced() -> Any:
            self._switches = _MAX_SWITCHES
            sys.settrace(self._trace)
            try:
                return call()
            finally:
                sys.settrace(None)

        return traced if self._random else call

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line" and self._switches and self._random and self._random.random() < 0.3:
            self._switches -= 1
            sleep(1e-6)
        return self._trace if self._switches else None
