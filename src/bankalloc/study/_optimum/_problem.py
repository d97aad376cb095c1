"""A trace as the search sees it: groups of CQs, and when each group's QPs come and go."""

from collections.abc import Sequence
from itertools import pairwise

from bankalloc._trace import NOBODY, SPECIAL_QPNS, Step
from bankalloc.sim import Geometry
from bankalloc.sim.internal import cq_layout, qp_layout
from bankalloc.study._weights import Clock, Times, Weight, no_times

Homes = list[int]  # The CQ bank of each group.

ANYWHERE = -1  # The group of a QP without a send CQ, and of a CQ that steers no QP.


class Problem:
    """CQs that share a QP must share a bank, and form a group. GSI and SMI are left out."""

    def __init__(
        self, steps: Sequence[Step], geometry: Geometry, weight: Weight, label: str
    ) -> None:
        self.steps, self.geometry = steps, geometry
        clock = Clock()
        self.times: Times = clock.advance(steps) if weight == "time" else None
        if weight == "time" and clock.first is None:
            raise no_times(label)
        self.end = clock.elapsed

        self._leaders: list[int] = []  # A forest over the CQs, in the order of their creation.
        changes, peak_qps, peak_cqs = self._follow()
        groups: dict[int, int] = {}
        self.group_at: dict[int, int] = {}  # By the place of a step that creates a QP.
        for at, _, cq, _ in changes:
            if cq != ANYWHERE:
                self.group_at[at] = groups.setdefault(self._leader(cq), len(groups))
        self.count = len(groups)
        self.cq_groups = [
            groups.get(self._leader(cq), ANYWHERE) for cq in range(len(self._leaders))
        ]
        # Each is a QP's handle, its group, +1 or -1, and the weight of the sample that follows.
        self.changes = [
            (qp, ANYWHERE if cq == ANYWHERE else groups[self._leader(cq)], step, each)
            for (_, qp, cq, step), each in zip(changes, self._weights(changes), strict=True)
        ]

        qps, cqs, g = qp_layout(geometry), cq_layout(geometry), geometry
        self._reserved = [qps.slots_below(g.reserved_qps, bank) for bank in range(8)]
        qp_room = min(qps.slots_below(g.num_qps, b) - self._reserved[b] for b in range(8))
        cq_room = min(
            cqs.slots_below(g.num_cqs, b) - cqs.slots_below(g.reserved_cqs, b) for b in range(4)
        )
        self.never_full = peak_qps <= qp_room and peak_cqs <= cq_room

    def cost(self, homes: Homes) -> float:
        """The weighted sum of the busiest bank's load. Exact if the device is `never_full`."""
        loads, reserved, total = [0] * 8, self._reserved, 0.0
        bank_of: dict[int, int] = {}
        for qp, group, step, weight in self.changes:
            if step < 0:
                bank = bank_of[qp]
            elif group == ANYWHERE:
                bank = bank_of[qp] = min(range(8), key=lambda b: loads[b] + reserved[b])
            else:
                bank = 2 * homes[group]
                bank += loads[bank + 1] + reserved[bank + 1] < loads[bank] + reserved[bank]
                bank_of[qp] = bank
            loads[bank] += step
            if weight:
                total += weight * max(loads)
        return total

    def _follow(self) -> tuple[list[tuple[int, int, int, int]], int, int]:
        """Each change as its step's place, the QP, its send CQ and +1 or -1; and the two peaks."""
        changes, peak_qps, peak_cqs = [], 0, 0
        cqs: dict[int, int] = {}  # Live ones, by handle.
        qps: dict[int, int] = {}  # The same, to the send CQ.
        for at, step in enumerate(self.steps):
            if not step.op.begins:
                for handle in [*(queue.handle for queue in step.held), step.handle]:
                    cqs.pop(handle, None)
                    if handle in qps:
                        changes.append((at, handle, qps.pop(handle), -1))
            elif step.op.kind == "cq":
                cqs[step.handle] = len(self._leaders)
                self._leaders.append(len(self._leaders))
            elif step.op.kind == "qp" and step.shape[0] not in SPECIAL_QPNS:
                _, send, recv = step.parents
                if NOBODY not in (send, recv):
                    self._leaders[self._leader(cqs[recv])] = self._leader(cqs[send])
                qps[step.handle] = cqs.get(send, ANYWHERE)
                changes.append((at, step.handle, qps[step.handle], +1))
            peak_qps, peak_cqs = max(peak_qps, len(qps)), max(peak_cqs, len(cqs))
        return changes, peak_qps, peak_cqs

    def _weights(self, changes: list[tuple[int, int, int, int]]) -> list[float]:
        places = [at for at, *_ in changes]
        if self.times is None:
            return [float(a != b) for a, b in zip(places, [*places[1:], None], strict=False)]
        times = [*(self.times[at] for at in places), self.end]
        return [later - time for time, later in pairwise(times)]

    def _leader(self, cq: int) -> int:
        while self._leaders[cq] != cq:
            self._leaders[cq] = self._leaders[self._leaders[cq]]
            cq = self._leaders[cq]
        return cq
