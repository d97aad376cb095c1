"""The processes of `--jobs`."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any


class _Pool(ProcessPoolExecutor):
    """Its tasks cannot be cancelled. They fail when the workers are killed instead, and Python
    3.11 prints a traceback if it has to fail a task that was cancelled."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(work, *args, **kwargs)
        future.cancel = lambda: False  # type: ignore[method-assign]
        return future


@contextmanager
def pool(jobs: int) -> Iterator[Executor | None]:
    """A pool that stops at once, and in silence, on Ctrl-C or an error. None for one job."""
    if jobs <= 1:
        yield None
        return
    others = set(multiprocessing.active_children())
    executor = _Pool(jobs, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        yield executor
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        executor.shutdown()
