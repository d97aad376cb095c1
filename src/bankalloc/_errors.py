"""These are the errors and warnings that bankalloc raises."""

from errno import EBUSY, ENOENT, ENOSPC


class BankAllocError(Exception):
    """This is the base of all bankalloc's errors."""


class NoSpaceError(BankAllocError):
    """No free ID meets the request."""

    errno = ENOSPC


class NotAllocatedError(BankAllocError):
    """The ID or object is not live."""

    errno = ENOENT


class InUseError(BankAllocError):
    """The ID or object is live, reserved, or needed by another."""

    errno = EBUSY


class FormatError(BankAllocError, ValueError):
    """A trace, recording, listing or snapshot cannot be read."""


class BankAllocWarning(UserWarning):
    """Some input was repaired, left out or ambiguous, and the work went on."""


def plural(noun: str, count: float) -> str:
    """Return the noun as it follows this count in a message."""
    return noun if count == 1 else f"{noun}s"


def counted(count: float, noun: str) -> str:
    """Return a count with its noun, as in "1,024 QPs"."""
    return f"{count:,} {plural(noun, count)}"


def raised_at(error: BaseException) -> tuple[str, int | None]:
    """Return the file and line at which an error was first raised, here or in a worker."""
    import traceback  # It is slow to import, and only a failure needs it.

    first = error.__cause__ if isinstance(error.__cause__, StopIteration) else error
    frame = traceback.extract_tb(first.__traceback__)[-1]
    place: tuple[str, int | None] = vars(error).get("_raised_at", (frame.filename, frame.lineno))
    return place
