"""The steps of a trace, and what came of each."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bankalloc.sim._objects import Context, Cq, Qp

OPS = ("open_ctx", "close_ctx", "create_cq", "destroy_cq", "create_qp", "destroy_qp")


def unknown_op(op: str) -> ValueError:
    return ValueError(f"unknown op {op!r}: use one of {', '.join(OPS)}")


@dataclass(frozen=True, slots=True)
class Event:
    """One step of a trace. Contexts, CQs and QPs each have their own names.

    `ctx` is None for a kernel user. `origin`, such as `"run.csv, line 7"`, is for
    error messages and takes no part in comparisons.
    """

    op: str
    name: str
    ctx: str | None = None
    type: str = "RC"
    send_cq: str | None = None
    recv_cq: str | None = None
    max_send_sge: int = 1
    port: int = 1
    origin: str = field(default="", compare=False, repr=False)


class Outcome(NamedTuple):
    """What an event did to the device.

    `status` is `"ENOSPC"` for a create that found no room, and `"skipped"` for a QP
    whose CQ was refused. `destroyed` holds the QPs and CQs that the event ended.
    """

    event: Event
    status: Literal["ok", "ENOSPC", "skipped"] = "ok"
    created: Context | Cq | Qp | None = None
    destroyed: tuple[Qp | Cq, ...] = ()

    @property
    def number(self) -> int | None:
        """The new QPN or CQN, if there is one."""
        if isinstance(self.created, Qp):
            return self.created.qpn
        return self.created.cqn if isinstance(self.created, Cq) else None

    @property
    def bank(self) -> int | None:
        """The bank of `number`."""
        return self.created.bank if isinstance(self.created, Qp | Cq) else None
