"""A new strategy, compared with `hns-context`.

Run it with `python examples/new_strategy.py`, or from this folder with
`bankalloc compare --strategy hns-context --strategy new_strategy:Slack:limit=4,16`.
"""

from collections.abc import Sequence

from bankalloc.sim import Geometry, HnsContext, QpRequest
from bankalloc.study import compare


class Slack(HnsContext):
    """Keep a QP beside its CQ, until that puts its banks `limit` QPs ahead of the emptiest."""

    def __init__(self, geometry: Geometry, limit: int = 16) -> None:
        super().__init__(geometry)
        self.limit = limit

    def qp_banks(self, request: QpRequest) -> Sequence[int] | None:
        pair, loads = super().qp_banks(request), self.qpns.loads
        if pair is not None and min(loads[bank] for bank in pair) < min(loads) + self.limit:
            return pair
        return None  # Any bank.


if __name__ == "__main__":
    print("workload  strategy     imbalance  affinity")
    for r in compare(["mixed", "perftest", "nvme"], ["hns-context", Slack]):
        print(f"{r.workload:<10}{r.strategy:<13}{r.imbalance:>9.2f}{r.affinity:>10.0%}")
