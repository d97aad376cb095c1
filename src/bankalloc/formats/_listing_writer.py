"""Write a simulated device's QPs, as `rdma resource show qp` prints new ones."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from bankalloc.sim import Context, Device, Outcome, Qp
from bankalloc.sim._trace import ENDS

# This is above any pid that Linux gives out, so that a script which signals owners hits nobody.
FIRST_PID = 2**22 + 1

_CONNECTED = ("RC", "UC")
_TOOL_NAMES = {"XRC_SEND": "XRC_INI", "XRC_RECV": "XRC_TGT"}
_PLACE = ("ifindex", "ifname", "port")

_Row = dict[str, Any]


def listed_fields(
    outcomes: Iterable[Outcome], device: Device, details: bool, with_cqns: bool
) -> Iterator[_Row]:
    """Play all the outcomes now. Then give each live QP's fields, in the tool's order."""
    contexts: dict[str, Context] = {}
    for event, _, created, _ in outcomes:
        if isinstance(created, Context):
            contexts[event.name] = created
        elif event.op == ENDS["ctx"]:
            del contexts[event.name]
    names = {ctx: name for name, ctx in contexts.items()}
    qps = sorted(device.qps.values(), key=lambda qp: (qp.qpn, qp.port))
    return (
        _row(qp, device.name, names) | (_details(qp, with_cqns) if details else {}) for qp in qps
    )


def text_listing(rows: Iterable[_Row]) -> Iterator[str]:
    for row in rows:
        shown = row if "pid" in row else row | {"comm": f"[{row['comm']}]"}
        keys = [key for key in row if key not in _PLACE and not key.startswith("drv_")]
        words = " ".join(f"{key} {shown[key]}" for key in keys)
        yield f"link {row['ifname']}/{row['port']} {words}\n"
        if driver := [f"{key} {value}" for key, value in row.items() if key.startswith("drv_")]:
            yield f"    {' '.join(driver)}\n"


def json_listing(rows: Iterable[_Row]) -> Iterator[str]:
    yield "["
    for place, row in enumerate(rows):
        yield ("," if place else "") + json.dumps(row, separators=(",", ":"))
    yield "]\n"


def _row(qp: Qp, device: str, names: dict[Context, str]) -> _Row:
    row: _Row = {"ifindex": 0, "ifname": _word(device, 63), "port": qp.port, "lqpn": qp.qpn}
    type = _TOOL_NAMES.get(qp.type, qp.type)
    if type in _CONNECTED:
        row |= {"rqpn": 0, "type": type, "state": "RESET", "rq-psn": 0, "sq-psn": 0}
    else:
        row |= {"type": type, "state": "RESET", "sq-psn": 0}
    if type in _CONNECTED or type.startswith("XRC"):
        row |= {"path-mig-state": "MIGRATED"}
    if qp.ctx is None:
        return row | {"comm": "ib_core"}
    row["pdn"] = qp.ctx.id + 1  # Each context has one PD, after the kernel's.
    return row | {"pid": FIRST_PID + qp.ctx.id, "comm": _word(names[qp.ctx], 15)}


def _details(qp: Qp, with_cqns: bool) -> _Row:
    cqs = {"drv_send_cqn": qp.send_cq, "drv_recv_cqn": qp.recv_cq} if with_cqns else {}
    return {"drv_bank": qp.bank} | {key: cq.cqn for key, cq in cqs.items() if cq is not None}


def _word(name: str, limit: int) -> str:
    """Return a name as one word within the kernel's limit, which cannot pass for more fields."""
    return re.sub(r"[^\w.+-]", "_", name)[:limit]
