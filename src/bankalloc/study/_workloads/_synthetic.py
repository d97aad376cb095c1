"""Seeded workloads that each bring out one behaviour of an allocator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bankalloc._trace import Event
from bankalloc.sim import Geometry
from bankalloc.study._workloads._script import Script, Shape

_BOOT, _START = 2, 3  # Events: the kernel's own, and the most that a client starts with.


class _Client:
    """A process with one CQ or, one time in three, one for each direction."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self.ctx = script.begin("ctx")
        self._send = script.begin("cq", ctx=self.ctx)
        self._recv = script.begin("cq", ctx=self.ctx) if self._one_in(3) else self._send

    def connect(self) -> str:
        """A QP: mostly RC with one SGE, as in the recordings."""
        type, sges = "UD" if self._one_in(16) else "RC", 4 if self._one_in(8) else 1
        return self._script.begin(
            "qp", ctx=self.ctx, type=type, send_cq=self._send, recv_cq=self._recv, max_send_sge=sges
        )

    def _one_in(self, count: int) -> bool:
        return self._script.random.randrange(count) == 0


def _boot(script: Script) -> None:
    cq = script.begin("cq")
    script.begin("qp", type="GSI", send_cq=cq, recv_cq=cq)


@dataclass(frozen=True)
class Grow(Shape):
    name = "grow"
    about = "clients connect and never leave"
    clients: int = 96

    def size(self) -> int:
        return _BOOT + 21 * self.clients  # A client averages 20.5 events.

    def write(self, script: Script) -> Iterator[Event]:
        _boot(script)
        for _ in range(self.clients):
            client = _Client(script)
            for _ in range(script.random.choice([1, 2, 4, 8, 16, 32, 64])):
                client.connect()
            yield from script.flush()


@dataclass(frozen=True)
class Churn(Shape):
    name = "churn"
    about = "QPs come and go with random lifetimes"
    live: int = 400
    steps: int = 8000
    clients: int = 12

    def size(self) -> int:
        return _BOOT + _START * self.clients + self.steps

    def write(self, script: Script) -> Iterator[Event]:
        return _churn(script, min(self.live, 2**53), self.steps, self.clients)


@dataclass(frozen=True)
class Survivors(Shape):
    name = "survivors"
    about = "each client opens 8 QPs and keeps the first"
    clients: int = 256
    qps: int = 8

    def size(self) -> int:
        return _BOOT + self.clients * (_START + 2 * self.qps - 1)

    def write(self, script: Script) -> Iterator[Event]:
        _boot(script)
        for _ in range(self.clients):
            client, qps = _Client(script), []
            for _ in range(self.qps):
                qps.append(client.connect())
                yield from script.flush()
            for qp in qps[1:]:
                script.end("qp", qp)
                yield from script.flush()


@dataclass(frozen=True)
class InterleavedJobs(Shape):
    name = "interleaved-jobs"
    about = "two jobs start together and one exits"
    ranks: int = 8
    qps: int = 64

    def size(self) -> int:
        return _BOOT + self.ranks * (2 * _START + 1 + 4 * self.qps)

    def write(self, script: Script) -> Iterator[Event]:
        _boot(script)
        clients = []
        for _ in range(2 * self.ranks):
            clients.append(_Client(script))
            yield from script.flush()
        staying, leaving, doomed = clients[: self.ranks], clients[self.ranks :], []
        for _ in range(self.qps):
            for stayer, leaver in zip(staying, leaving, strict=True):
                stayer.connect()
                doomed.append(leaver.connect())
                yield from script.flush()
        for qp in doomed:
            script.end("qp", qp)
            yield from script.flush()
        for client in leaving:
            script.end("ctx", client.ctx)
        for _ in doomed:  # The job that stays scales up into the room that is left.
            script.random.choice(staying).connect()
            yield from script.flush()


@dataclass(frozen=True)
class NearFull(Shape):
    name = "near-full"
    about = "churn on a small, almost full device"
    qpns: int = 248  # With the 8 that are reserved by default, a device of 256.
    steps: int = 6000
    clients: int = 12

    def size(self) -> int:
        return _BOOT + _START * self.clients + self.steps

    def write(self, script: Script) -> Iterator[Event]:
        return _churn(script, max(script.room * 0.95, 1), self.steps, self.clients)

    def device(self, geometry: Geometry) -> Geometry:
        return replace(geometry, num_qps=min(geometry.num_qps, geometry.reserved_qps + self.qpns))


def _churn(script: Script, mean_live: float, steps: int, count: int) -> Iterator[Event]:
    """The clients' QPs arrive at a steady rate, and each is as likely as any to end next."""
    _boot(script)
    random, clients = script.random, []
    for _ in range(count):
        clients.append(_Client(script))
        yield from script.flush()
    live: list[str] = []
    for _ in range(steps):
        if random.random() * (mean_live + len(live)) < mean_live:
            live.append(random.choice(clients).connect())
        else:
            script.end("qp", live.pop(random.randrange(len(live))))
        yield from script.flush()
