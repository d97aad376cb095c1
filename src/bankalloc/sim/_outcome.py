"""What came of an event."""

from typing import Literal, NamedTuple

from bankalloc._stored import value
from bankalloc._trace import Event
from bankalloc.sim._objects import Context, Cq, Qp


@value("sim")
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
