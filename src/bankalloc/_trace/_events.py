"""The steps of a trace."""

from dataclasses import dataclass, field

from bankalloc._frozen import maker
from bankalloc._stored import value

MAX_EVENTS = 10_000_000


@value("sim")
@dataclass(frozen=True, slots=True)
class Event:
    """One step of a trace. Contexts, CQs and QPs each have their own names.

    `ctx` is None for a kernel user. The last four fields take no part in comparisons:
    `origin`, such as `"run.csv, line 7"`, is for error messages; `time` is in seconds; `pid`
    and `comm` tell which process opens a context.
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
    time: float | None = field(default=None, compare=False, repr=False, kw_only=True)
    pid: int | None = field(default=None, compare=False, repr=False, kw_only=True)
    comm: str | None = field(default=None, compare=False, repr=False, kw_only=True)


make_event = maker(Event)
