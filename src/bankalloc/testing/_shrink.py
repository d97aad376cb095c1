"""Cut a failing case down to the few steps that matter.

Hypothesis shrinks only what it drew, and most faults show first in a scripted case.
"""

from collections.abc import Iterator

from bankalloc.testing._cases import Case, Shape, Step
from bankalloc.testing._trial import Fault, Subject, try_case

_BUDGET = 150_000  # Steps, in all. A count and not a time, so that a report can be repeated.


def shortest(subject: Subject, faults: list[Fault], keep_shape: bool) -> Fault:
    """The shortest of the faults, after each has been made as small as the budget allows."""
    budget, shrunk = _BUDGET, []
    for fault in sorted(faults, key=_size):
        improved = True
        while improved and budget > 0:
            improved = False
            for case in _smaller(fault.case, keep_shape):
                budget -= len(case.steps) + 5
                if (found := try_case(subject, case)) and _size(found) < _size(fault):
                    fault, improved = found, True
                if improved or budget <= 0:
                    break
        shrunk.append(fault)
    return min(shrunk, key=_size)


def _size(fault: Fault) -> tuple[int, Shape, int]:
    shape, steps = fault.case
    return len(steps), shape, sum(abs(step.pick) for step in steps)


def _smaller(case: Case, keep_shape: bool) -> Iterator[Case]:
    shape, steps = case
    for call in ("bad_free", "free"):
        yield Case(shape, [step for step in steps if step.call != call])
    size, banks, reserved = shape
    if not keep_shape:
        for other in (
            *((size // 2, banks, reserved), (size - 1, banks, reserved)),
            *((size, banks - 1, reserved), (size - 1, banks, reserved - 1)),
        ):
            if min(other[:2]) >= 1 and 0 <= other[2] <= other[0]:
                yield Case(other, steps)
    for length in (256, 64, 16, 8, 4, 2, 1):
        for start in range(0, len(steps) - length + 1, 1 if length <= 2 else length // 2):
            yield Case(shape, steps[:start] + steps[start + length :])
    for place, step in enumerate(steps):
        for pick in range(min(abs(step.pick), 4)):
            yield Case(shape, [*steps[:place], Step(step.call, pick), *steps[place + 1 :]])
