"""The types of QP, and the checks on what a QP is created with."""

from typing import SupportsIndex

from bankalloc._core.arguments import integer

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
    if not isinstance(type, str):
        raise TypeError(f"type must be a name such as 'RC', not {type.__class__.__name__}")
    if (upper := type.upper()) not in QP_TYPES:
        raise ValueError(f"unknown QP type {type!r}: use one of {', '.join(QP_TYPES)}")
    return upper, integer("max_send_sge", max_send_sge, 0), integer("port", port, 1, MAX_PORT)
