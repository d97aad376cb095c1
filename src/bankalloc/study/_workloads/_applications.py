"""Seeded workloads in the shape of applications, at sizes that no recording here reaches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle

from bankalloc._trace import Event
from bankalloc.study._workloads._script import Script, Shape

Process = Iterator[None]  # Writes to the script, and yields where another may take a turn.

_OUTAGES = 4  # In each, a quarter of a storage target's hosts drop and reconnect.


def _together(script: Script, processes: Iterable[Process]) -> Iterator[Event]:
    """Let processes take turns at random, until all have finished."""
    running = list(processes)
    while running:
        turn = script.random.randrange(len(running))
        if next(running[turn], True):
            running[turn] = running[-1]
            running.pop()
        yield from script.flush()


def _job(script: Script, ranks: list[Process]) -> Iterator[Event]:
    """Ranks start and connect, and exit once all have."""
    yield from _together(script, ranks)
    for rank in script.shuffled(len(ranks)):
        script.end("ctx", f"rank{rank}")
        yield from script.flush()


@dataclass(frozen=True)
class AllToAll(Shape):
    name = "all-to-all"
    about = "MPI: each local rank has a QP to each remote one"
    ranks: int = 64
    local: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ranks <= self.local:
            raise ValueError(
                f"{self.name}: ranks ({self.ranks}) must be more than local ({self.local}),"
                " or no rank is on another host"
            )

    def size(self) -> int:
        return self.local * (4 + self.ranks - self.local)

    def write(self, script: Script) -> Iterator[Event]:
        return _job(script, [self._rank(script, rank) for rank in range(self.local)])

    def _rank(self, script: Script, rank: int) -> Process:
        ctx = script.begin("ctx", f"rank{rank}")
        send, recv = script.begin("cq", ctx=ctx), script.begin("cq", ctx=ctx)
        for _ in range(self.ranks - self.local):
            yield
            script.begin("qp", ctx=ctx, send_cq=send, recv_cq=recv)


@dataclass(frozen=True)
class Channels(Shape):
    name = "channels"
    about = "GPU collectives: two QPs a channel, a CQ for each"
    peers: int = 16
    channels: int = 4
    local: int = 1

    def size(self) -> int:
        return self.local * (2 + 4 * self.peers * self.channels)

    def write(self, script: Script) -> Iterator[Event]:
        return _job(script, [self._rank(script, rank) for rank in range(self.local)])

    def _rank(self, script: Script, rank: int) -> Process:
        ctx = script.begin("ctx", f"rank{rank}")
        for peer in script.shuffled(self.peers):
            for channel in range(self.channels):
                for way in ("send", "recv"):
                    yield
                    cq = script.begin("cq", f"{ctx}-peer{peer}-{way}{channel}", ctx=ctx)
                    script.begin("qp", cq, ctx=ctx, send_cq=cq, recv_cq=cq)


@dataclass(frozen=True)
class StorageTarget(Shape):
    name = "storage-target"
    about = "NVMe-oF: hosts' queues share a kernel CQ a CPU"
    hosts: int = 16
    queues: int = 8
    cpus: int = 8

    def size(self) -> int:
        return self.cpus + (self.hosts + 2 * _OUTAGES * self._dropping()) * (self.queues + 1)

    def write(self, script: Script) -> Iterator[Event]:
        pool = []
        for _ in range(self.cpus):
            pool.append(script.begin("cq"))
            yield from script.flush()
        cqs = cycle(pool)
        yield from _together(script, [self._connect(script, h, cqs) for h in range(self.hosts)])
        for _ in range(_OUTAGES):
            hosts = script.random.sample(range(self.hosts), self._dropping())
            yield from _together(script, [self._drop(script, host) for host in hosts])
            yield from _together(script, [self._connect(script, host, cqs) for host in hosts])

    def _dropping(self) -> int:
        return -(-self.hosts // _OUTAGES)

    def _connect(self, script: Script, host: int, cqs: Iterator[str]) -> Process:
        for queue, cq in zip(range(self.queues + 1), cqs, strict=False):  # Queue 0 is for admin.
            script.begin("qp", f"host{host}-queue{queue}", send_cq=cq, recv_cq=cq)
            yield

    def _drop(self, script: Script, host: int) -> Process:
        for queue in reversed(range(self.queues + 1)):
            script.end("qp", f"host{host}-queue{queue}")
            yield
