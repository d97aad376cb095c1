"""What a device hands out. The objects are immutable, and equal only to themselves."""

from dataclasses import dataclass
from typing import SupportsIndex

from bankalloc._arguments import integer

SPECIAL_QPNS = {"SMI": 0, "GSI": 1}
MAX_PORT = 255

# The kernel's names, then the two that libibverbs has for XRC.
QP_TYPES = (
    *("RC", "UC", "UD", "GSI", "SMI", "RAW_PACKET", "RAW_IPV6", "RAW_ETHERTYPE", "DRIVER"),
    *("XRC_INI", "XRC_TGT", "XRC_SEND", "XRC_RECV"),
)


def qp_arguments(
    type: str, max_send_sge: SupportsIndex, port: SupportsIndex
) -> tuple[str, int, int]:
    """The type in upper case and the numbers as plain ints, or an error naming the bad one."""
    return (
        _qp_type(type),
        integer("max_send_sge", max_send_sge, 0),
        integer("port", port, 1, MAX_PORT),
    )


def _qp_type(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"type must be a name such as 'RC', not {type(name).__name__}")
    if name.upper() not in QP_TYPES:
        raise ValueError(f"unknown QP type {name!r}: use one of {', '.join(QP_TYPES)}")
    return name.upper()


@dataclass(frozen=True, eq=False, slots=True)
class Context:
    """A user process's handle on the device. `id` counts up from 0 and is not reused."""

    id: int


@dataclass(frozen=True, eq=False, slots=True)
class Cq:
    """A completion queue. `ctx` is None for a kernel user."""

    cqn: int
    bank: int
    ctx: Context | None


@dataclass(frozen=True, slots=True)
class QpRequest:
    """The arguments of `Device.create_qp`."""

    ctx: Context | None = None
    type: str = "RC"
    send_cq: Cq | None = None
    recv_cq: Cq | None = None
    max_send_sge: int = 1
    port: int = 1


@dataclass(frozen=True, eq=False, slots=True)
class Qp:
    """A queue pair: its number, and what it was created with."""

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
        """Whether this is a GSI or SMI QP, which has a fixed number and adds no load."""
        return self.type in SPECIAL_QPNS
