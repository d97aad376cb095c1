"""These are the synthetic workloads.

Each is a dataclass of its options, and the seed decides the rest.

The first five each bring out one behaviour of an allocator. The other three imitate applications,
at sizes that no recording here reaches.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import cycle
from math import ceil
from random import Random
from typing import Any, ClassVar

from bankalloc._core.arguments import integer
from bankalloc.formats._source import Warn
from bankalloc.sim import Geometry
from bankalloc.sim._geometry import MAX_COUNT
from bankalloc.sim._trace import BEGINS, ENDS, MAX_EVENTS, Event, Events, Kind, new_event
from bankalloc.study._settings import Settings

# A process writes events. It yields where they may be read, and where another may take a turn.
Process = Iterator[None]


class _DefaultSteps(int):
    """This is a count of steps that the user did not give, so it may grow with the size."""


class EventWriter:
    """This names objects, and holds their events until `flush` returns them."""

    def __init__(self, random: Random, room: int, warn: Warn) -> None:
        self.random = random
        self.warn = warn
        self.room = room  # The device can hand out this many QPNs.
        self._pending: list[Event] = []
        self._flushed = 0

    def begin(self, kind: Kind, name: str | None = None, **values: Any) -> str:
        name = name or f"{kind}{self._flushed + len(self._pending)}"
        self._pending.append(new_event(BEGINS[kind], name, **values))
        return name

    def end(self, kind: Kind, name: str) -> None:
        self._pending.append(new_event(ENDS[kind], name))

    def flush(self) -> list[Event]:
        events = self._pending
        self._pending = []
        self._flushed += len(events)
        return events

    def shuffled(self, count: int) -> list[int]:
        return self.random.sample(range(count), count)


@dataclass(frozen=True)
class Pattern:
    """A pattern is a seeded workload.

    Its fields are its options, and each is a count of at least 1.
    """

    name: ClassVar[str]
    about: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            count = getattr(self, field.name)
            if type(count) not in (int, _DefaultSteps):
                raise ValueError(f"{self.name}: {field.name} must be a whole number, not {count!r}")
            integer(f"{self.name}: {field.name}", count, 1)
        if self.size() > MAX_EVENTS:
            raise ValueError(
                f"{self.name} would have about {self.size():,} events:"
                f" the limit is {MAX_EVENTS:,} events in a trace"
            )

    def size(self) -> int:
        """Return the number of events or, where chance decides, a close bound on it."""
        raise NotImplementedError

    def write(self, writer: EventWriter) -> Process:
        raise NotImplementedError

    def events(self, settings: Settings, warn: Warn) -> Events:
        device = self.device(settings.geometry)
        random = Random(f"{self.name} {settings.seed}")
        writer = EventWriter(random, device.num_qps - device.reserved_qps, warn)
        for _ in self.write(writer):
            yield from writer.flush()

    def device(self, geometry: Geometry) -> Geometry:
        """Return the device that it runs on."""
        return geometry


_BOOT_EVENTS = 2  # They create the kernel's own CQ and GSI QP.
_CLIENT_EVENTS = 3  # A client starts with at most a context and two CQs.
_NEARLY_FULL = 0.95

# A churn starts empty. It has 95% of its fill after 5 steps for each QP of that fill, and over 99%
# after 10.
_MIN_STEPS_PER_QP = 5
_DEFAULT_STEPS_PER_QP = 10


class _Client:
    """This is a process with one CQ or, one time in three, one for each direction."""

    def __init__(self, writer: EventWriter) -> None:
        self._writer = writer
        self.ctx = writer.begin("ctx")
        self._send = writer.begin("cq", ctx=self.ctx)
        self._recv = writer.begin("cq", ctx=self.ctx) if self._one_in(3) else self._send

    def connect(self) -> str:
        """Create a QP. Most are RC with one SGE, as in the recordings."""
        type = "UD" if self._one_in(16) else "RC"
        sges = 4 if self._one_in(8) else 1
        return self._writer.begin(
            "qp", ctx=self.ctx, type=type, send_cq=self._send, recv_cq=self._recv, max_send_sge=sges
        )

    def _one_in(self, count: int) -> bool:
        return self._writer.random.randrange(count) == 0


def _boot(writer: EventWriter) -> None:
    cq = writer.begin("cq")
    writer.begin("qp", type="GSI", send_cq=cq, recv_cq=cq)


@dataclass(frozen=True)
class Grow(Pattern):
    name = "grow"
    about = "clients connect and never leave"
    clients: int = 96

    def size(self) -> int:
        return _BOOT_EVENTS + 21 * self.clients  # A client averages 20.5 events.

    def write(self, writer: EventWriter) -> Process:
        _boot(writer)
        for _ in range(self.clients):
            client = _Client(writer)
            for _ in range(writer.random.choice([1, 2, 4, 8, 16, 32, 64])):
                client.connect()
            yield


@dataclass(frozen=True)
class Churn(Pattern):
    name = "churn"
    about = "QPs come and go with random lifetimes"
    live: int = 400
    steps: int = _DefaultSteps(8000)
    clients: int = 12

    def size(self) -> int:
        return _churn_size(self, self.live)

    def write(self, writer: EventWriter) -> Process:
        return _churn(writer, self, min(self.live, 2**53))


@dataclass(frozen=True)
class Survivors(Pattern):
    name = "survivors"
    about = "each client opens 8 QPs and keeps the first"
    clients: int = 256
    qps: int = 8

    def size(self) -> int:
        return _BOOT_EVENTS + self.clients * (_CLIENT_EVENTS + 2 * self.qps - 1)

    def write(self, writer: EventWriter) -> Process:
        _boot(writer)
        for _ in range(self.clients):
            client = _Client(writer)
            qps = []
            for _ in range(self.qps):
                qps.append(client.connect())
                yield
            for qp in qps[1:]:
                writer.end("qp", qp)
                yield


@dataclass(frozen=True)
class InterleavedJobs(Pattern):
    name = "interleaved-jobs"
    about = "two jobs start together and one exits"
    ranks: int = 8
    qps: int = 64

    def size(self) -> int:
        return _BOOT_EVENTS + self.ranks * (2 * _CLIENT_EVENTS + 1 + 4 * self.qps)

    def write(self, writer: EventWriter) -> Process:
        _boot(writer)
        clients = []
        for _ in range(2 * self.ranks):
            clients.append(_Client(writer))
            yield
        staying = clients[: self.ranks]
        leaving = clients[self.ranks :]
        short_lived = []
        for _ in range(self.qps):
            for stayer, leaver in zip(staying, leaving, strict=True):
                stayer.connect()
                short_lived.append(leaver.connect())
                yield
        for qp in short_lived:
            writer.end("qp", qp)
            yield
        for client in leaving:
            writer.end("ctx", client.ctx)
        for _ in short_lived:  # The job that stays scales up into the room that is left.
            writer.random.choice(staying).connect()
            yield


@dataclass(frozen=True)
class NearFull(Pattern):
    name = "near-full"
    about = "churn on a small, almost full device"
    qpns: int = 248  # With the 8 that are reserved by default, the device has 256.
    steps: int = _DefaultSteps(6000)
    clients: int = 12

    def size(self) -> int:
        return _churn_size(self, _NEARLY_FULL * min(self.qpns, MAX_COUNT))

    def write(self, writer: EventWriter) -> Process:
        return _churn(writer, self, max(writer.room * _NEARLY_FULL, 1))

    def device(self, geometry: Geometry) -> Geometry:
        return replace(geometry, num_qps=min(geometry.num_qps, geometry.reserved_qps + self.qpns))


def _churn_steps(pattern: Churn | NearFull, fill: float) -> int:
    """Return the steps that were given, or else enough to reach the fill within the limit."""
    if not isinstance(pattern.steps, _DefaultSteps):
        return pattern.steps
    limit = MAX_EVENTS - _BOOT_EVENTS - _CLIENT_EVENTS * pattern.clients
    return max(int(pattern.steps), ceil(min(_DEFAULT_STEPS_PER_QP * fill, limit)))


def _churn_size(pattern: Churn | NearFull, fill: float) -> int:
    return _BOOT_EVENTS + _CLIENT_EVENTS * pattern.clients + _churn_steps(pattern, fill)


def _churn(writer: EventWriter, pattern: Churn | NearFull, mean_live: float) -> Process:
    """Let the clients' QPs arrive at a steady rate. Each is as likely as any to end next."""
    steps = _churn_steps(pattern, mean_live)
    needed = ceil(_MIN_STEPS_PER_QP * mean_live)
    if steps < needed:
        limit = f", but a trace has at most {MAX_EVENTS:,} events" if needed > MAX_EVENTS else ""
        writer.warn(
            f"{pattern.name}: {steps:,} steps are too few to reach {mean_live:,.0f} live QPs, so"
            f" the results are for a lower fill. That takes at least steps={needed}{limit}"
        )
    _boot(writer)
    random = writer.random
    clients = []
    for _ in range(pattern.clients):
        clients.append(_Client(writer))
        yield
    live: list[str] = []
    for _ in range(steps):
        if random.random() * (mean_live + len(live)) < mean_live:
            live.append(random.choice(clients).connect())
        else:
            writer.end("qp", live.pop(random.randrange(len(live))))
        yield


_OUTAGES = 4  # In each, a quarter of a storage target's hosts drop and reconnect.


def _interleave(writer: EventWriter, processes: Iterable[Process]) -> Process:
    """Let processes take turns at random, until all have finished."""
    running = list(processes)
    while running:
        turn = writer.random.randrange(len(running))
        if next(running[turn], True):
            running[turn] = running[-1]
            running.pop()
        yield


def _job(writer: EventWriter, ranks: list[Process]) -> Process:
    """Let the ranks start and connect, and exit once all have."""
    yield from _interleave(writer, ranks)
    for rank in writer.shuffled(len(ranks)):
        writer.end("ctx", f"rank{rank}")
        yield


@dataclass(frozen=True)
class AllToAll(Pattern):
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

    def write(self, writer: EventWriter) -> Process:
        return _job(writer, [self._rank(writer, rank) for rank in range(self.local)])

    def _rank(self, writer: EventWriter, rank: int) -> Process:
        ctx = writer.begin("ctx", f"rank{rank}")
        send = writer.begin("cq", ctx=ctx)
        recv = writer.begin("cq", ctx=ctx)
        for _ in range(self.ranks - self.local):
            yield
            writer.begin("qp", ctx=ctx, send_cq=send, recv_cq=recv)


@dataclass(frozen=True)
class Channels(Pattern):
    name = "channels"
    about = "GPU collectives: two QPs a channel, a CQ for each"
    peers: int = 16
    channels: int = 4
    local: int = 1

    def size(self) -> int:
        return self.local * (2 + 4 * self.peers * self.channels)

    def write(self, writer: EventWriter) -> Process:
        return _job(writer, [self._rank(writer, rank) for rank in range(self.local)])

    def _rank(self, writer: EventWriter, rank: int) -> Process:
        ctx = writer.begin("ctx", f"rank{rank}")
        for peer in writer.shuffled(self.peers):
            for channel in range(self.channels):
                for way in ("send", "recv"):
                    yield
                    cq = writer.begin("cq", f"{ctx}-peer{peer}-{way}{channel}", ctx=ctx)
                    writer.begin("qp", cq, ctx=ctx, send_cq=cq, recv_cq=cq)


@dataclass(frozen=True)
class StorageTarget(Pattern):
    name = "storage-target"
    about = "NVMe-oF: hosts' queues share a kernel CQ a CPU"
    hosts: int = 16
    queues: int = 8
    cpus: int = 8

    def size(self) -> int:
        return self.cpus + (self.hosts + 2 * _OUTAGES * self._dropping()) * (self.queues + 1)

    def write(self, writer: EventWriter) -> Process:
        pool = []
        for _ in range(self.cpus):
            pool.append(writer.begin("cq"))
            yield
        cqs = cycle(pool)
        yield from _interleave(writer, [self._connect(writer, h, cqs) for h in range(self.hosts)])
        for _ in range(_OUTAGES):
            hosts = writer.random.sample(range(self.hosts), self._dropping())
            yield from _interleave(writer, [self._drop(writer, host) for host in hosts])
            yield from _interleave(writer, [self._connect(writer, host, cqs) for host in hosts])

    def _dropping(self) -> int:
        return ceil(self.hosts / _OUTAGES)

    def _connect(self, writer: EventWriter, host: int, cqs: Iterator[str]) -> Process:
        for queue, cq in zip(range(self.queues + 1), cqs, strict=False):  # Queue 0 is for admin.
            writer.begin("qp", f"host{host}-queue{queue}", send_cq=cq, recv_cq=cq)
            yield

    def _drop(self, writer: EventWriter, host: int) -> Process:
        for queue in reversed(range(self.queues + 1)):
            writer.end("qp", f"host{host}-queue{queue}")
            yield


PATTERNS = {pattern.name: pattern for pattern in Pattern.__subclasses__()}
