"""The loads over time, in bounded memory."""

from math import ceil

from bankalloc.sim.internal import Log
from bankalloc.study._weights import Times

MAX_HISTORY = 4096  # Samples, for up to 8 banks. With more banks there are fewer.

Sample = tuple[int, tuple[int, ...]]


class History:
    """Evenly spaced samples, in events or in time, and the last one."""

    def __init__(self, num_banks: int) -> None:
        self._most = max(MAX_HISTORY * 8 // max(num_banks, 8), 64)
        self._kept: list[tuple[Sample, float]] = []
        self._latest: list[tuple[Sample, float]] = []
        self._seen, self._stride, self._timed = 0, 1, False

    def see(self, log: Log, times: Times) -> None:
        self._timed = times is not None
        for at, loads in log.qp_loads.items():
            self._latest = [((log.played + at + 1, loads), times[at] if times else 0.0)]
            if self._seen % self._stride == 0:
                self._kept.append(self._latest.pop())
                if len(self._kept) > self._most:
                    self._thin()
            self._seen += 1

    def figures(self, end: float) -> dict[str, object]:
        kept = [*self._kept, *self._latest]
        times = (*(time for _, time in kept), end) if self._timed and kept else ()
        return {"history": tuple(sample for sample, _ in kept), "history_times": times}

    def _thin(self) -> None:
        if not self._timed:
            del self._kept[1::2]
            self._stride *= 2
            return
        # Keep what holds at each tick, so that a state which lasts is never lost to a burst.
        tick = 2 * self._kept[-1][1] / self._most or 1.0
        ticks = [ceil(time / tick) for _, time in self._kept]
        spans = zip(self._kept, ticks, [*ticks[1:], None], strict=True)
        self._kept = [kept for kept, first, stop in spans if first != stop]
