"""The device's inventory: which objects are live, and who owns and uses them."""

from collections import Counter
from typing import Any

from bankalloc import NotAllocatedError
from bankalloc.sim._objects import Context, Cq, Qp


def qp_key(qpn: int, port: int, special: bool) -> int:
    """A QP's key in `Device.qps`. Every port has its own GSI and SMI QP."""
    return port << 24 | qpn if special and port > 1 else qpn


class Inventory:
    """Plain bookkeeping, with no policy."""

    def __init__(self) -> None:
        self.qps: dict[int, Qp] = {}
        self.cqs: dict[int, Cq] = {}
        self.cq_users: Counter[int] = Counter()
        # What each open context holds, oldest first. The kernel is the context None.
        self.owned: dict[Context | None, dict[Qp | Cq, None]] = {None: {}}

    def contents(self) -> dict[str, list[Any]]:
        """The live objects, oldest first."""
        contexts = [ctx for ctx in self.owned if ctx is not None]
        return {"contexts": contexts, "cqs": [*self.cqs.values()], "qps": [*self.qps.values()]}

    def require_context(self, ctx: Context | None) -> None:
        if ctx is not None:
            _require_type(ctx, Context)
        if ctx not in self.owned:
            raise NotAllocatedError(f"{ctx} is closed, or belongs to another device")

    def require_cq(self, cq: Cq) -> None:
        _require_type(cq, Cq)
        if self.cqs.get(cq.cqn) is not cq:
            raise NotAllocatedError(f"CQ {cq.cqn} is destroyed, or belongs to another device")

    def require_qp(self, qp: Qp) -> None:
        _require_type(qp, Qp)
        if self.qps.get(qp_key(qp.qpn, qp.port, qp.special)) is not qp:
            raise NotAllocatedError(f"QP {qp.qpn} is destroyed, or belongs to another device")

    def add_cq(self, cq: Cq) -> None:
        self.cqs[cq.cqn] = cq
        self.owned[cq.ctx][cq] = None

    def remove_cq(self, cq: Cq) -> None:
        del self.cqs[cq.cqn], self.owned[cq.ctx][cq], self.cq_users[cq.cqn]

    def add_qp(self, qp: Qp) -> None:
        self.qps[qp_key(qp.qpn, qp.port, qp.special)] = qp
        self.owned[qp.ctx][qp] = None
        self._count(qp, +1)

    def remove_qp(self, qp: Qp) -> None:
        del self.qps[qp_key(qp.qpn, qp.port, qp.special)], self.owned[qp.ctx][qp]
        self._count(qp, -1)

    def _count(self, qp: Qp, step: int) -> None:
        for cq in {qp.send_cq, qp.recv_cq}:
            if cq is not None:
                self.cq_users[cq.cqn] += step


Tables = Inventory  # Its name in version 1 pickles.


def _require_type(value: object, cls: type) -> None:
    if not isinstance(value, cls):
        raise TypeError(f"expected a {cls.__name__} that the device returned, not {value!r}")
