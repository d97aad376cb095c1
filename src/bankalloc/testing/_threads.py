"""Several threads on one allocator at once.

Python switches threads only at some instructions, so a narrow race can hide from any number
of tries. In the first round a tracer makes the threads give way between lines. The second has
no tracer and more calls, for races in C.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from operator import index
from random import Random
from threading import Barrier, Thread
from time import sleep
from types import FrameType
from typing import Any

from bankalloc.testing._calls import Caller, WrongError
from bankalloc.testing._cases import ALLOC
from bankalloc.testing._shapes import Shape
from bankalloc.testing._subject import Refusal, Subject
from bankalloc.testing._trial import Trial

MOST_HELD = 4  # By one thread.

_TRACED_CALLS, _PLAIN_CALLS = 600, 12_000  # Shared among the threads.
_MOST_SWITCHES = 30  # In one call, so that a long search stays quick.
_MOST_REFILLED = 4096


def race(subject: Subject, shape: Shape, threads: int, seed: int) -> None:
    """Raises a WrongError for the first thing that goes wrong."""
    subject = replace(subject, reuse=None)  # The order of reuse is lost among threads.
    for traced, calls in ((True, _TRACED_CALLS), (False, _PLAIN_CALLS)):
        caller = Caller(subject)
        with caller.opened(shape):
            _Race(subject, shape, caller.instance, threads).run(
                traced, max(calls // threads, 20), seed
            )
            _refill(Trial(subject, shape, caller), shape)


def _refill(trial: Trial, shape: Shape) -> None:
    """A race can also lose an ID or a count, which shows only once the table is full."""
    try:
        for _ in range(min(shape[0] - shape[2], _MOST_REFILLED) + 1):
            trial.run(ALLOC)
    except WrongError as wrong:
        raise WrongError(f"once every ID was freed, {wrong.problem}") from wrong.__cause__


class _Race:
    def __init__(self, subject: Subject, shape: Shape, instance: Any, threads: int) -> None:
        self._subject, self._instance, self._threads = subject, instance, threads
        self._size, self._banks, self._reserved = shape
        self._roomy = self._size - self._reserved >= MOST_HELD * threads
        self._holders: dict[int, object] = {}
        self._errors: list[BaseException] = []
        self._barrier = Barrier(threads)

    def run(self, traced: bool, calls: int, seed: int) -> None:
        workers = [
            Thread(
                target=self._work, args=(calls, _Dice(f"{seed} {me}", traced=traced)), daemon=True
            )
            for me in range(self._threads)
        ]
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        except BaseException as error:  # Ctrl-C, or no more threads to be had.
            self._errors.append(error)
            self._barrier.abort()
            raise
        if self._errors:
            raise self._errors[0]

    def _work(self, calls: int, dice: "_Dice") -> None:
        held: list[int] = []
        try:
            self._barrier.wait()
            for _ in range(calls):
                if self._errors:
                    return
                if len(held) < MOST_HELD - 1 and dice.random() < 0.6:
                    held += self._hold(self._take(dice))
                elif held:
                    self._give_back(held.pop(dice.randrange(len(held))), dice)
            while held:
                self._give_back(held.pop(), dice)
        except BaseException as error:
            self._errors.append(error)

    def _take(self, dice: "_Dice") -> list[Any]:
        subject, low = self._subject, self._reserved
        others = [call for call in subject.calls if call != "free_many"]
        call = (
            dice.choice(others) if others and dice.random() < 0.5 and self._size > low else "alloc"
        )
        near = min(low + dice.randrange(MOST_HELD), self._size - 1)  # Where the others are too.
        if call == "claim":
            return [near] * self._call(dice, subject.in_use, True, call, near)[0]
        arguments: dict[str, Any] = {
            "alloc_block": (2, 1),
            "alloc_many": (2,),
            "alloc_range": (low, near),
        }
        named = {"among": [dice.randrange(self._banks)]} if call == "among" else {}
        may_refuse = not self._roomy or call not in ("alloc", "alloc_many")
        name = "alloc" if named else call
        done, result = self._call(
            dice, subject.no_space, may_refuse, name, *arguments.get(call, ()), **named
        )
        return (
            [] if not done else list(result) if call in ("alloc_block", "alloc_many") else [result]
        )

    def _hold(self, results: list[Any]) -> list[int]:
        ids = list(map(index, results))
        for id in ids:
            if not self._reserved <= id < self._size:
                raise WrongError(f"a thread got {id}, which is reserved or out of range")
            mark = object()
            if self._holders.setdefault(id, mark) is not mark:
                raise WrongError(f"ID {id} was held twice")
        return ids

    def _give_back(self, id: int, dice: "_Dice") -> None:
        del self._holders[id]
        many = "free_many" in self._subject.calls and dice.random() < 0.3
        name, argument = ("free_many", [id]) if many else ("free", id)
        self._call(dice, self._subject.not_allocated, False, name, argument)

    def _call(
        self,
        dice: "_Dice",
        refusal: Refusal,
        may_refuse: bool,
        name: str,
        *given: Any,
        **named: Any,
    ) -> tuple[bool, Any]:
        """Whether the call was carried out, and its result."""
        code = f"{name}({', '.join(map(repr, [*given, *named.values()]))})"
        self._subject.watchdog.begin(code)
        try:
            result = dice.jostled(lambda: getattr(self._instance, name)(*given, **named))
        except Exception as error:
            if may_refuse and isinstance(error, refusal.errors):
                return False, None
            raise WrongError(f"{code} raised {error!r}") from error
        finally:
            self._subject.watchdog.end()
        if refusal.is_said_by(result) and not may_refuse:
            raise WrongError(f"{code} refused with {result!r}")
        return not refusal.is_said_by(result), result


class _Dice(Random):
    """One thread's chances, among them that of giving way before a line."""

    def __init__(self, seed: str, *, traced: bool) -> None:
        super().__init__(seed)
        self._traced, self._switches = traced, 0

    def jostled(self, call: Callable[[], Any]) -> Any:
        if not self._traced:
            return call()
        self._switches = _MOST_SWITCHES
        sys.settrace(self._trace)
        try:
            return call()
        finally:
            sys.settrace(None)

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line" and self._switches and self.random() < 0.3:
            self._switches -= 1
            sleep(1e-6)
        return self._trace if self._switches else None
