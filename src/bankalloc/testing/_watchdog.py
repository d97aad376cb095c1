"""Notice a call that does not return.

Nothing can interrupt a call that waits in C. So with a timeout the whole check runs in
another thread, which the caller watches and can leave behind.

Among many threads, a call may wait long for its turn while others make progress. So a call counts
as hung only when no call at all has returned within the timeout.
"""

import ctypes
import sys
from collections.abc import Callable
from math import inf
from threading import Thread, get_ident
from time import monotonic, sleep
from typing import Any

from bankalloc.sim._refusal import Method

_POLL_SECONDS = 0.05  # The watch looks at least this often.
_TRIES = 50


class HangError(Exception):
    """A call did not return. Its argument is the `call` that `watching` got."""


class Abandoned(BaseException):
    """This ends a thread that is no longer waited for."""


class Watchdog:
    def __init__(self, timeout: float | None = None) -> None:
        self.timeout = timeout
        # This has the start and the call of each thread.
        self._calls: dict[int, tuple[float, object]] = {}
        self._last_return = -inf
        self._abandoned = False

    def watching(self, method: Method, call: object) -> Method:
        """Return a function that calls the method under this watch. `call` is for a HangError."""
        if self.timeout is None:
            return method

        def watched(*arguments: object) -> Any:
            if self._abandoned:
                raise Abandoned
            self._calls[get_ident()] = monotonic(), call
            try:
                return method(*arguments)
            finally:
                self._last_return = monotonic()
                self._calls.pop(get_ident(), None)
                if self._abandoned:
                    raise Abandoned

        return watched

    def run(self, work: Callable[[], None]) -> None:
        """Call `work`. Raise what it raises, or a HangError."""
        if self.timeout is None:
            work()
            return
        errors: list[BaseException] = []

        def worker() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)

        thread = Thread(target=worker, name="check_allocator", daemon=True)
        thread.start()
        try:
            while thread.is_alive():
                thread.join(min(self.timeout / 4, _POLL_SECONDS))
                now = monotonic()
                for since, call in self._calls.copy().values():
                    if now - max(since, self._last_return) > self.timeout:
                        raise HangError(call)
        except BaseException:
            self._abandon()
            raise
        if errors:
            raise errors[0]

    def _abandon(self) -> None:
        """Stop a loop in Python, if possible, so that it does not slow down later tests."""
        self._abandoned = True
        for _ in range(_TRIES if hasattr(ctypes, "pythonapi") else 0):  # PyPy cannot stop a thread.
            sleep(0.001)
            frames = sys._current_frames()
            for thread in self._calls.copy():
                # Never stop it in the standard library, where it could leave a lock held that
                # others need.
                module = frames[thread].f_globals.get("__name__", "") if thread in frames else ""
                if module.partition(".")[0] not in sys.stdlib_module_names:
                    self._calls.pop(thread, None)
                    interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
                    interrupt(ctypes.c_ulong(thread), ctypes.py_object(Abandoned))
            if not self._calls:
                return
