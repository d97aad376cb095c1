"""Make a failing case as short as a bounded search can.

The shrinking is our own, because most faults show first in a scripted case, and Hypothesis can
shrink only what it drew.
"""

from collections.abc import Callable
from contextlib import suppress

from bankalloc.testing._calls import Subject
from bankalloc.testing._cases import Case, Cases, Dimensions, refill_case
from bankalloc.testing._deadline import Deadline, OutOfTimeError
from bankalloc.testing._trial import Fault, try_case

_SHRINK_BUDGET = 200_000  # This counts IDs and not time, so that a report can be repeated.
_MAX_SECONDS = 20  # Only a slow allocator needs this long for the budget.
_LONG_CASE = 5000  # A case of more actions is long.
_SHORT_SCRIPT = 33  # This counts lines. A script of up to 30 calls is not folded.

Allowed = Callable[[Dimensions, Dimensions], bool]


def shortest(subject: Subject, faults: list[Fault], allowed: Allowed) -> Fault:
    """Return the shortest of the faults, after each has been made as small as the budget allows.

    `allowed(old, new)` says whether a case may move from one geometry to another.
    """
    if any(action.call == "refill" for action in faults[0].case.actions):
        return faults[0]  # Its script is a few loops already, and each try would take seconds.
    fault = _shortest(subject, faults, allowed, only_duplicates=False)
    duplicates = [each for each in faults if each.error.is_duplicate]
    # The shortest fault's hints would lead the user away from a duplicate ID.
    if duplicates and fault.error.hints:
        return _shortest(subject, duplicates, allowed, only_duplicates=True)
    return fault


def _shortest(
    subject: Subject, faults: list[Fault], allowed: Allowed, only_duplicates: bool
) -> Fault:
    budget = _SHRINK_BUDGET
    deadline = Deadline(_MAX_SECONDS)
    shrunk = sorted(faults, key=_size)
    with suppress(OutOfTimeError):
        for place, fault in enumerate(shrunk):
            improved = True
            while improved and budget > 0:
                improved = False
                for case in _smaller(fault.case, allowed):
                    budget -= sum([action.length for action in case.actions]) + 5
                    found = try_case(subject, case, deadline)
                    is_wanted = found and (found.error.is_duplicate or not only_duplicates)
                    if found and is_wanted and _size(found) < _size(fault):
                        fault = shrunk[place] = found
                        improved = True
                    if improved or budget <= 0:
                        break
    # Fewer calls can make a longer script, if they no longer fold into loops.
    brief = [fault for fault in faults + shrunk if len(fault.case.actions) <= _LONG_CASE]
    best = min(sorted(brief, key=_size) or [min(shrunk, key=_size)], key=_length)
    if _length(best) > _SHORT_SCRIPT and not only_duplicates:
        with suppress(OutOfTimeError):
            return min(best, _as_refill(subject, best, allowed) or best, key=_length)
    return best


def _as_refill(subject: Subject, fault: Fault, allowed: Allowed) -> Fault | None:
    """Look for the fault in a plain fill, drain and fill. A leak shows there, in three loops."""
    size, banks, reserved = fault.case.dims
    deadline = Deadline(_MAX_SECONDS)
    for bit in range(min(size - reserved, len(fault.case.actions)).bit_length() + 1):
        each = min(reserved + 2**bit + 1, size)
        may_try = each == size or allowed(fault.case.dims, (each, banks, reserved))
        if may_try and (found := try_case(subject, refill_case((each, banks, reserved)), deadline)):
            return found
    return None


def _length(fault: Fault) -> int:
    return max(fault.script().count("\n"), _SHORT_SCRIPT)


def _size(fault: Fault) -> tuple[int, Dimensions, int]:
    dims, actions = fault.case
    return len(actions), dims, sum(abs(action.pick) + action.length for action in actions)


def _smaller(case: Case, allowed: Allowed) -> Cases:
    dims, actions = case
    calls = {action.call for action in actions} - {"alloc"}
    if len(actions) > _LONG_CASE:
        # Without its frees it would fill a large table, which can take minutes.
        calls -= {"free", "free_newest"}
    for call in sorted(calls):
        yield Case(dims, [action for action in actions if action.call != call])
    for bit in range(3, (len(actions) - 1).bit_length()):  # A counter or a level may overflow here.
        yield Case(dims, actions[: 2**bit] + actions[-1:])
    size, banks, reserved = dims
    others = [(size // 2, banks, reserved), (reserved + (size - reserved) // 2, banks, reserved)]
    others += [(size - 1, banks, reserved), (size, banks - 1, reserved)]
    drops = (2**bit for bit in reversed(range(reserved.bit_length())))
    # These move the same window down.
    others += [(size - drop, banks, reserved - drop) for drop in drops]
    for other in dict.fromkeys(others):
        possible = min(other[:2]) >= 1 and 0 <= other[2] <= other[0]
        if possible and other != dims and allowed(dims, other):
            yield Case(other, actions)
    for length in (4096, 1024, 256, 64, 16, 8, 4, 2, 1):
        step = max(length // 2, 1)
        # Go back from the end, but keep the last action.
        for start in range(len(actions) - 1 - length, -1, -step):
            end = start + length
            same_as_last_cut = actions[start : start + step] == actions[end : end + step]
            if not same_as_last_cut or end == len(actions) - 1:
                yield Case(dims, actions[:start] + actions[end:])
    for place, action in enumerate(actions):
        least = int(action.call == "alloc_block")  # Its pick is an alignment.
        simpler = [action._replace(pick=pick) for pick in range(least, min(abs(action.pick), 4))]
        simpler += [action._replace(length=n) for n in range(1, min(action.length, 3))]
        for each in simpler:
            yield Case(dims, [*actions[:place], each, *actions[place + 1 :]])
