"""Keep a device's live objects, and check a call's arguments against them."""

from typing import SupportsIndex

from bankalloc._errors import InUseError, NotAllocatedError
from bankalloc.sim._geometry import Geometry
from bankalloc.sim._objects import Context, Cq, Owner, Qp, QpRequest, new_request, qp_key
from bankalloc.sim._trace import SPECIAL_QPNS, qp_arguments

_MAX_REQUESTS = 4096


class Inventory:
    """This has the live objects, their owners, the users of each CQ, and the banks' loads."""

    def __init__(self, geometry: Geometry) -> None:
        self.contexts: dict[int, Context] = {}
        self.cqs: dict[int, Cq] = {}
        self.qps: dict[int, Qp] = {}
        self.qp_loads = [0] * geometry.qp_banks
        self.cq_loads = [0] * geometry.cq_banks
        self.cq_users: dict[Cq | None, int] = {None: 0}
        # This has what each open context holds, oldest first. The kernel is the context None.
        self.owned: dict[Owner, dict[Qp | Cq, None]] = {None: {}}
        # These requests have passed their checks since a context or a CQ last ended.
        self._checked: dict[tuple[object, ...], QpRequest] = {}

    def request_for(
        self,
        ctx: Owner,
        qp_type: str,
        send_cq: Cq | None,
        recv_cq: Cq | None,
        sges: SupportsIndex,
        port: SupportsIndex,
    ) -> QpRequest:
        """Check the arguments of `create_qp`. Most QPs have the same ones as an earlier QP."""
        key = ctx, qp_type, send_cq, recv_cq, sges, port, type(sges), type(port)
        try:
            request = self._checked.get(key)
        except TypeError:  # An argument is unhashable. The checks will say if that is wrong.
            request = None
        if request is not None:
            return request

        upper, sges, port = qp_arguments(qp_type, sges, port)
        self.require_context(ctx)
        if send_cq is not None:
            self._require_cq_of(ctx, send_cq)
        if recv_cq is not None and recv_cq is not send_cq:
            self._require_cq_of(ctx, recv_cq)
        request = new_request(ctx, upper, send_cq, recv_cq, sges, port)
        if upper in SPECIAL_QPNS:
            if qp_key(SPECIAL_QPNS[upper], request) in self.qps:
                raise InUseError(f"port {port} already has a live {upper} QP")
        elif send_cq is None or self.cq_users[send_cq]:  # A CQ's first QP is often its only one.
            if len(self._checked) == _MAX_REQUESTS:
                self._checked.clear()
            self._checked[ctx, qp_type, send_cq, recv_cq, sges, port, int, int] = request
        return request

    def require_context(self, ctx: Owner) -> None:
        if ctx is not None and not isinstance(ctx, Context):
            raise _wrong_type(ctx, Context)
        if ctx not in self.owned:
            raise NotAllocatedError(f"{ctx} is closed, or belongs to another device")

    def require_cq(self, cq: Cq) -> None:
        if not isinstance(cq, Cq):
            raise _wrong_type(cq, Cq)
        if cq not in self.cq_users:
            raise NotAllocatedError(f"CQ {cq.cqn} is destroyed, or belongs to another device")

    def require_qp(self, qp: Qp) -> None:
        if not isinstance(qp, Qp):
            raise _wrong_type(qp, Qp)
        if qp not in self.owned.get(qp.ctx, ()):
            raise NotAllocatedError(f"QP {qp.qpn} is destroyed, or belongs to another device")

    def add_context(self, ctx: Context) -> None:
        self.contexts[ctx.id] = ctx
        self.owned[ctx] = {}

    def remove_context(self, ctx: Context) -> None:
        del self.contexts[ctx.id]
        del self.owned[ctx]
        self._checked.clear()

    def add_cq(self, cq: Cq) -> None:
        self.cqs[cq.cqn] = cq
        self.owned[cq.ctx][cq] = None
        self.cq_users[cq] = 0
        self.cq_loads[cq.bank] += 1

    def remove_cq(self, cq: Cq) -> None:
        del self.cqs[cq.cqn]
        del self.owned[cq.ctx][cq]
        del self.cq_users[cq]
        self.cq_loads[cq.bank] -= 1
        self._checked.clear()

    def add_qp(self, qp: Qp) -> None:
        if qp.type in SPECIAL_QPNS:
            self.qps[qp_key(qp.qpn, qp)] = qp
        else:
            self.qps[qp.qpn] = qp
            self.qp_loads[qp.bank] += 1
        self.owned[qp.ctx][qp] = None
        self.cq_users[qp.send_cq] += 1
        if qp.recv_cq is not qp.send_cq:
            self.cq_users[qp.recv_cq] += 1

    def remove_qp(self, qp: Qp) -> None:
        if qp.type in SPECIAL_QPNS:
            del self.qps[qp_key(qp.qpn, qp)]
        else:
            del self.qps[qp.qpn]
            self.qp_loads[qp.bank] -= 1
        del self.owned[qp.ctx][qp]
        self.cq_users[qp.send_cq] -= 1
        if qp.recv_cq is not qp.send_cq:
            self.cq_users[qp.recv_cq] -= 1

    def _require_cq_of(self, ctx: Owner, cq: Cq) -> None:
        self.require_cq(cq)
        if cq.ctx is not ctx:
            raise ValueError(
                f"CQ {cq.cqn} belongs to {cq.ctx or 'the kernel'},"
                f" but the QP to another context, {ctx or 'the kernel'}"
            )


def _wrong_type(value: object, cls: type) -> TypeError:
    return TypeError(f"expected a {cls.__name__} that the device returned, not {value!r}")
