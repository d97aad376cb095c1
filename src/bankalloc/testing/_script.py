"""Write a failing sequence as a program, with its runs of similar calls folded into loops.

Each line is split into its code and its numbers. Lines fold into a loop if their code repeats with
some period, and each number changes by the same step on every turn.
"""

import re
import textwrap

IMPORTS = "import pytest\nfrom bankalloc import InUseError, NoSpaceError, NotAllocatedError\n"

_SHORT = 30  # A script of up to so many calls is left as it is, with every result.
_MAX_BODY = 24
_MIN_FOLDED = 6
_NUMBER = re.compile(r"(?<![\w'])-?[0-9]+")

_Call = tuple[str, list[int]]  # A call is code with a `{}` for each number, and the numbers.


def script(lines: list[str]) -> str:
    """Return these lines as a program. The first makes the allocator, and the last one fails.

    >>> calls = [f"a.free({id})" for id in range(90, 0, -2)]
    >>> print(script(["a = Pool(99, 1, 0)", *calls, "a.alloc()"]))
    a = Pool(99, 1, 0)
    for n in range(45):
        a.free(90 - 2 * n)
    a.alloc()
    """
    if len(lines) > _SHORT:
        lines = [lines[0], *_folded(_joined(lines[1:-1])), lines[-1]]
    text = "\n".join(lines)
    return IMPORTS + text if "pytest.raises" in text else text


def _joined(lines: list[str]) -> list[str]:
    """Join an alloc with a free that follows at once, so that the pair folds whatever its ID."""
    joined: list[str] = []
    for line in lines:
        if line.startswith("a.free(") and joined[-1:] == [f"a.alloc()  # {line[7:-1]}"]:
            joined[-1] = "a.free(a.alloc())"
        else:
            joined.append(line)
    return joined


def _folded(lines: list[str]) -> list[str]:
    calls = [_parsed(line.partition("  #")[0]) for line in lines]
    folded = []
    at = 0
    while at < len(calls):
        body, times = _best_loop(calls, at)
        if times < 3 or body * times < _MIN_FOLDED:
            folded.append(lines[at])
            at += 1
            continue
        folded.append(f"for n in range({times}):")
        for (code, first), (_, second) in zip(
            calls[at : at + body], calls[at + body : at + 2 * body], strict=True
        ):
            terms = (_term(a, b - a) for a, b in zip(first, second, strict=True))
            folded.append(textwrap.indent(code.format(*terms), "    "))
        at += body * times
    return folded


def _best_loop(calls: list[_Call], at: int) -> tuple[int, int]:
    """Return the length of body and the count of the loop from here that saves the most lines."""
    best = 1, 1
    for body in range(1, _MAX_BODY + 1):
        if best[1] > 2 * _MAX_BODY:
            break
        end = at + body
        while end < len(calls) and _continues(calls, end, body, first=end < at + 2 * body):
            end += 1
        times = (end - at) // body
        if times >= 3 and body * (times - 1) > best[0] * (best[1] - 1):
            best = body, times
    return best


def _continues(calls: list[_Call], at: int, body: int, first: bool) -> bool:
    """Return whether a call repeats the one a turn before, with each number moved as then."""
    code, now = calls[at]
    same, before = calls[at - body]
    if code != same or first:
        return code == same
    return all(c - b == b - a for a, b, c in zip(calls[at - 2 * body][1], before, now, strict=True))


def _parsed(code: str) -> _Call:
    pattern = _NUMBER.sub("{}", code.replace("{", "{{").replace("}", "}}"))
    return pattern, [int(number) for number in _NUMBER.findall(code)]


def _term(start: int, step: int) -> str:
    if not step:
        return str(start)
    return f"{start} {'+' if step > 0 else '-'} {'' if abs(step) == 1 else f'{abs(step)} * '}n"
