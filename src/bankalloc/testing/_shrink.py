"""Cut a failing case down to the few steps that matter.

Hypothesis could shrink only what it drew, and most faults show first in a scripted case.
"""

from collections.abc import Iterator

from bankalloc.testing._cases import Case
from bankalloc.testing._shapes import Shape
from bankalloc.testing._subject import Subject
from bankalloc.testing._trial import Fault, try_case

_BUDGET = 200_000  # Steps, in all. A count and not a time, so that a report can be repeated.
_LONG = 5000


def shortest(subject: Subject, faults: list[Fault], keep_size: bool, keep_banks: bool) -> Fault:
    """The shortest of the faults, after each has been made as small as the budget allows."""
    budget, shrunk = _BUDGET, []
    for fault in sorted(faults, key=_size):
        improved = True
        while improved and budget > 0:
            improved = False
            for case in _smaller(fault.case, keep_size, keep_banks):
                budget -= len(case.steps) + 5
                if (found := try_case(subject, case)) and _size(found) < _size(fault):
                    fault, improved = found, True
                if improved or budget <= 0:
                    break
        shrunk.append(fault)
    return min(shrunk, key=_size)


def _size(fault: Fault) -> tuple[int, Shape, int]:
    shape, steps = fault.case
    return len(steps), shape, sum(abs(step.pick) + step.length for step in steps)


def _smaller(case: Case, keep_size: bool, keep_banks: bool) -> Iterator[Case]:
    shape, steps = case
    calls = {step.call for step in steps} - {"alloc"}
    if len(steps) > _LONG:  # Without its frees it would fill a large table, which can take minutes.
        calls -= {"free", "free_newest"}
    for call in sorted(calls):
        yield Case(shape, [step for step in steps if step.call != call])
    size, banks, reserved = shape
    others = [(size // 2, banks, reserved), (reserved + (size - reserved) // 2, banks, reserved)]
    others += [(size - 1, banks, reserved)] + [(size, banks - 1, reserved)] * (not keep_banks)
    drops = (2**bit for bit in reversed(range(reserved.bit_length())))
    others += [(size - drop, banks, reserved - drop) for drop in drops]  # The same window, lower.
    for other in () if keep_size else dict.fromkeys(others):
        if min(other[:2]) >= 1 and 0 <= other[2] <= other[0] and other != shape:
            yield Case(other, steps)
    for length in (4096, 1024, 256, 64, 16, 8, 4, 2, 1):
        for start in range(0, len(steps) - length + 1, 1 if length <= 2 else length // 2):
            yield Case(shape, steps[:start] + steps[start + length :])
    for place, step in enumerate(steps):
        least = int(step.call == "alloc_block")  # Its pick is an alignment.
        simpler = [step._replace(pick=pick) for pick in range(least, min(abs(step.pick), 4))]
        for each in [*simpler, *(step._replace(length=n) for n in range(1, min(step.length, 3)))]:
            yield Case(shape, [*steps[:place], each, *steps[place + 1 :]])
