"""What a `BankAllocator` says when it refuses. They are built once its lock is free."""

from bankalloc._banks import Banks
from bankalloc._errors import NoSpaceError, NotAllocatedError


def no_space(banks: Banks, wanted: int, among: tuple[int, ...] | None) -> NoSpaceError:
    room = min(banks.room(among), wanted - 1)  # Another thread may have freed some since.
    lack = "no free ID" if room == 0 else f"{wanted} IDs wanted but only {room} free"
    if among is None:
        live = banks.size - banks.reserved - room
        return NoSpaceError(f"{lack} in any bank: {live} live, {banks.reserved} reserved")
    elsewhere = banks.room(None) - room
    return NoSpaceError(f"{lack} in banks {sorted(set(among))}: {elsewhere} free elsewhere")


def no_block(banks: Banks, count: int, align: int) -> NoSpaceError:
    return NoSpaceError(
        f"no block of {count} free IDs starts at a multiple of {align}:"
        f" {banks.room(None)} of {banks.size} IDs are free"
    )


def not_live(banks: Banks, id: int, twice: bool = False) -> NotAllocatedError:
    if not 0 <= id < banks.size:
        return NotAllocatedError(f"cannot free ID {id}: it is outside 0..{banks.size - 1}")
    state = "given twice" if twice else "reserved" if id < banks.reserved else "not allocated"
    return NotAllocatedError(f"cannot free ID {id}: it is {state}")
