"""What the allocators' signatures share. This module is never compiled."""

from typing import Literal

Reuse = Literal["lowest", "cyclic"]


class Implied(int):
    """A bank count that nobody gave, so that bank masks may imply another."""


QP_BANKS = Implied(8)
CQ_BANKS = Implied(4)
