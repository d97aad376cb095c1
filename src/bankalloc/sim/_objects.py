"""A device hands out these objects. They are immutable, and equal only to themselves."""

from dataclasses import dataclass, field

from bankalloc.sim._immutable import immutable, quick_constructor
from bankalloc.sim._trace import SPECIAL_QPNS


@immutable
@dataclass(frozen=True, eq=False, slots=True)
class Context:
    """A context is a user process's handle on the device. `id` counts up from 0 and is not reused.

    `pid` and `comm` are the process's number and name, if they were given.
    """

    id: int
    pid: int | None = field(default=None, repr=False, kw_only=True)
    comm: str | None = field(default=None, repr=False, kw_only=True)


Owner = Context | None  # None is the kernel.


@immutable
@dataclass(frozen=True, eq=False, slots=True)
class Cq:
    """This is a completion queue. `ctx` is None for a kernel user."""

    cqn: int
    bank: int
    ctx: Context | None


@immutable
@dataclass(frozen=True, slots=True)
class QpRequest:
    """A request has the arguments of `Device.create_qp`."""

    ctx: Context | None = None
    type: str = "RC"
    send_cq: Cq | None = None
    recv_cq: Cq | None = None
    max_send_sge: int = 1
    port: int = 1


@immutable
@dataclass(frozen=True, eq=False, slots=True)
class Qp:
    """A queue pair has its number, and the arguments that it was created with."""

    qpn: int
    bank: int
    ctx: Context | None
    type: str
    send_cq: Cq | None
    recv_cq: Cq | None
    max_send_sge: int
    port: int

    @property
    def special(self) -> bool:
        """Return whether this is a GSI or SMI QP, which has a fixed number and adds no load."""
        return self.type in SPECIAL_QPNS


def qp_key(qpn: int, qp: Qp | QpRequest) -> int:
    """Return a QP's key in `Device.qps`. Every port has its own GSI and SMI QP."""
    return qp.port << 24 | qpn if qp.port > 1 and qp.type in SPECIAL_QPNS else qpn


new_cq = quick_constructor(Cq)
new_qp = quick_constructor(Qp)
new_request = quick_constructor(QpRequest)
