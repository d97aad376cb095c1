"""Start and stop the processes of `--jobs`.

A terminal sends Ctrl-C to the workers too, but only the main process should act on it, by killing
them. If the main process is itself killed, the workers notice that and exit.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import Any


class _Pool(ProcessPoolExecutor):
    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        with _ctrl_c_held_back():  # This may start a worker, which inherits the signal mask.
            future = super().submit(work, *args, **kwargs)
        # A task is never cancelled, but fails when the workers are killed. Python 3.11 prints a
        # traceback if it has to fail a task that was cancelled.
        future.cancel = lambda: False  # type: ignore[method-assign]
        return future


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def pool(jobs: int) -> Iterator[Executor | None]:
    """Give a pool that stops at once, and in silence, on Ctrl-C or an error. One job needs none."""
    if jobs <= 1:
        yield None
        return
    others = set(multiprocessing.active_children())
    executor = _Pool(jobs, initializer=_start_worker)
    try:
        yield executor
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        executor.shutdown()
