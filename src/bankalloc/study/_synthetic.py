"""Seeded workloads that each bring out one behaviour.

Each takes a source of randomness and `room`, the number of QPNs that the device can hand out.
"""

from dataclasses import dataclass
from random import Random

from bankalloc.sim import Event


@dataclass(frozen=True)
class _Client:
    name: str
    send_cq: str
    recv_cq: str


class _Script:
    """Writes the events of clients that open a context and CQs, and then connect QPs."""

    def __init__(self, random: Random) -> None:
        self.events: list[Event] = []
        self._random = random
        cq = self._add("create_cq")
        self._add("create_qp", type="GSI", send_cq=cq, recv_cq=cq)

    def client(self) -> _Client:
        """A process with one CQ or, one time in three, one for each direction."""
        ctx = self._add("open_ctx")
        send = self._add("create_cq", ctx)
        return _Client(ctx, send, self._add("create_cq", ctx) if self._one_in(3) else send)

    def connect(self, client: _Client) -> str:
        """A QP: mostly RC with one SGE, as in the recordings."""
        type, sges = "UD" if self._one_in(16) else "RC", 4 if self._one_in(8) else 1
        return self._add("create_qp", client.name, type, client.send_cq, client.recv_cq, sges)

    def disconnect(self, qp: str) -> None:
        self.events.append(Event("destroy_qp", qp))

    def exit(self, client: _Client) -> None:
        self.events.append(Event("close_ctx", client.name))

    def _one_in(self, count: int) -> bool:
        return self._random.randrange(count) == 0

    def _add(
        self,
        op: str,
        ctx: str | None = None,
        type: str = "RC",
        send_cq: str | None = None,
        recv_cq: str | None = None,
        sges: int = 1,
    ) -> str:
        name = f"{op.partition('_')[2]}{len(self.events)}"
        self.events.append(Event(op, name, ctx, type, send_cq, recv_cq, sges))
        return name


def grow(random: Random, room: int) -> list[Event]:
    script = _Script(random)
    for _ in range(96):
        client = script.client()
        for _ in range(random.choice([1, 2, 4, 8, 16, 32, 64])):
            script.connect(client)
    return script.events


def churn(random: Random, room: int) -> list[Event]:
    return _churn(random, mean_live=400, steps=8000)


def survivors(random: Random, room: int) -> list[Event]:
    script = _Script(random)
    for _ in range(256):
        client = script.client()
        _kept, *rest = [script.connect(client) for _ in range(8)]
        for qp in rest:
            script.disconnect(qp)
    return script.events


def interleaved_jobs(random: Random, room: int) -> list[Event]:
    script = _Script(random)
    staying, leaving = ([script.client() for _ in range(8)] for _ in range(2))
    doomed = []
    for _ in range(64):
        for stayer, leaver in zip(staying, leaving, strict=True):
            script.connect(stayer)
            doomed.append(script.connect(leaver))
    for qp in doomed:
        script.disconnect(qp)
    for client in leaving:
        script.exit(client)
    for _ in range(512):  # The job that stays scales up into the room that is left.
        script.connect(random.choice(staying))
    return script.events


def near_full(random: Random, room: int) -> list[Event]:
    return _churn(random, mean_live=max(room * 0.95, 1), steps=6000)


def _churn(random: Random, mean_live: float, steps: int) -> list[Event]:
    """Twelve clients' QPs arrive at a steady rate, and each is as likely as any to end next."""
    script = _Script(random)
    clients = [script.client() for _ in range(12)]
    live: list[str] = []
    for _ in range(steps):
        if random.random() * (mean_live + len(live)) < mean_live:
            live.append(script.connect(random.choice(clients)))
        else:
            script.disconnect(live.pop(random.randrange(len(live))))
    return script.events
