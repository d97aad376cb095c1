"""The six things that can happen in a trace, as a table."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["ctx", "cq", "qp"]


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    kind: Kind
    begins: bool
    parents: tuple[tuple[str, Kind], ...] = ()  # Fields that name an object, and its kind.


_TABLE = (
    Op("open_ctx", "ctx", True),
    Op("close_ctx", "ctx", False),
    Op("create_cq", "cq", True, (("ctx", "ctx"),)),
    Op("destroy_cq", "cq", False),
    Op("create_qp", "qp", True, (("ctx", "ctx"), ("send_cq", "cq"), ("recv_cq", "cq"))),
    Op("destroy_qp", "qp", False),
)
OPS = {op.name: op for op in _TABLE}
BEGINS = {op.kind: op.name for op in _TABLE if op.begins}
ENDS = {op.kind: op.name for op in _TABLE if not op.begins}


def op_named(name: str) -> Op:
    if name not in OPS:
        raise ValueError(f"unknown op {name!r}: use one of {', '.join(OPS)}")
    return OPS[name]
