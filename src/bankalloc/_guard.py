"""The lock around an allocator's books, and what keeps them right when a call is cut short.

An exception can come between any two steps, so no `finally` can be trusted to run. Instead
the lock is taken and given back inside one `try`, and its handler asks the lock whether this
thread still holds it. If so, the books are rebuilt. Expected errors, such as NoSpaceError,
are raised once the lock is free, and cost no rebuilding.

The lock is an RLock only because that kind knows its owner. It is never taken twice: a call
that finds its own thread inside comes from a finalizer or a signal handler.
"""

from collections.abc import Callable
from threading import RLock
from types import FunctionType
from typing import Any, Final, NoReturn, TypeVar, cast, final

T = TypeVar("T")


class Books:
    """What a guard needs of the state that it guards."""

    __slots__ = ()

    def is_live(self, id: int) -> bool:
        """Whether an ID is live. This must answer in the middle of any other call."""
        raise NotImplementedError

    def release(self, id: int) -> bool:
        """Free an ID. False if it is not live."""
        raise NotImplementedError

    def repair(self) -> None:
        """Make a call that was cut short whole, or undo it. This may be cut short too."""
        raise NotImplementedError


@final
class _BoundLock:
    """An RLock for the compiled build, which would otherwise look each method up on each call."""

    def __init__(self) -> None:
        lock: Any = RLock()
        self._owned, self._acquire, self._release = lock._is_owned, lock.acquire, lock.release

    def _is_owned(self) -> bool:  # Private, but threading.Condition relies on it too.
        return self._owned() is True

    def acquire(self) -> None:
        self._acquire()

    def release(self) -> None:
        self._release()


_COMPILED: Final = not isinstance(_BoundLock.acquire, FunctionType)


@final
class Guard:
    __slots__ = ("_books", "damaged", "deferred", "lock")

    def __init__(self, books: Books) -> None:
        self.lock: Final = _BoundLock() if _COMPILED else cast(_BoundLock, RLock())
        self.damaged = False  # A repair was cut short, so the next call begins with one.
        self.deferred: Final[list[int]] = []  # IDs freed from inside another call.
        self._books: Final = books

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        """Call `work` under the lock."""
        if self.lock._is_owned():
            refuse_reentry()
        try:
            self.lock.acquire()
            if self.damaged:
                self.repair()
            result = work(*arguments)
            self.lock.release()
            if self.deferred:
                self.settle()
        except BaseException:
            self.recover()
            raise
        return result

    def free(self, id: int) -> bool:
        """Free an ID now or, from inside a call, as that call ends. False if it is not live."""
        if not self.lock._is_owned():
            return self.run(self._books.release, id)
        if id in self.deferred or not self._books.is_live(id):
            return False
        self.deferred.append(id)
        return True

    def settle(self) -> None:
        """Carry out the deferred frees. More can come for as long as the lock is held."""
        while self.deferred:
            self.lock.acquire()
            if self.damaged:
                self.repair()
            self._release_deferred()
            self.lock.release()

    def recover(self) -> None:
        """Clean up after an exception. If this fails too, the next call repairs the books."""
        try:
            if self.lock._is_owned():
                self.repair()
                self.lock.release()
            self.settle()
        finally:
            if self.lock._is_owned():
                self.damaged = True
                self.lock.release()

    def repair(self) -> None:
        self._books.repair()
        self._release_deferred()
        self.damaged = False

    def _release_deferred(self) -> None:
        while self.deferred:
            self._books.release(self.deferred[0])  # Twice does no harm, so it is removed last.
            del self.deferred[0]


def refuse_reentry() -> NoReturn:
    raise RuntimeError(
        "this thread is already inside the allocator:"
        " a finalizer or a signal handler may only call free()"
    )
