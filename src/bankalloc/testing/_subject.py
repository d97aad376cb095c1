"""The allocator under test, and what it is held to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import index
from typing import IO, Any, Literal

from bankalloc._core.arguments import Reuse
from bankalloc.testing._watchdog import Watchdog


class Refusal:
    """The ways in which an allocator may say one kind of no: exceptions, and returned values."""

    def __init__(self, keyword: str, ours: type[Exception], theirs: Iterable[object]) -> None:
        if isinstance(theirs, str | type) or not isinstance(theirs, Iterable):
            raise TypeError(f"{keyword} must be a list, such as [{_name(theirs)}]")
        self.ways: list[Any] = [*theirs, ours]
        if any(isinstance(way, BaseException) for way in self.ways):
            raise TypeError(f"{keyword} takes the class of an exception, not an instance")
        self.errors = tuple(way for way in self.ways if _is_error(way))
        self._values = [_plain(way) for way in self.ways if not _is_error(way)]

    def is_said_by(self, result: object) -> bool:
        """Whether a returned value is a refusal. False is not 0."""
        if not self._values:
            return False
        result = _plain(result)
        return any(type(result) is type(value) and result == value for value in self._values)

    def __str__(self) -> str:
        return " or ".join(f"{'raise' if _is_error(w) else 'return'} {_name(w)}" for w in self.ways)


def expecting(way: Any, code: str) -> str:
    """Python that checks that `code` refuses in this way."""
    if not _is_error(way):
        way = _plain(way)
        if isinstance(way, bool | None):
            return f"assert {code} is {way}"
        if isinstance(way, int):  # As False == 0, a comparison of the two would prove nothing.
            return (
                f"assert {code} == {way}" if way not in (0, 1) else f"assert str({code}) == '{way}'"
            )
        return f"assert repr({code}) == {repr(way)!r}"
    if way.__module__ in ("builtins", "bankalloc._errors"):
        return f"with pytest.raises({way.__name__}):\n    {code}"
    check = f"assert e.typename == {way.__name__!r}"  # So that the script need not import it.
    return f"with pytest.raises(Exception) as e:\n    {code}\n{check}"


@dataclass(frozen=True)
class Subject:
    factory: Callable[[int, int, int], Any]
    reuse: Reuse | None
    balanced: bool
    bad_frees: bool | Literal["ignored"]
    masks: tuple[int, ...] | None
    calls: tuple[str, ...]
    no_space: Refusal
    not_allocated: Refusal
    in_use: Refusal
    log: IO[bytes] | None = None
    watchdog: Watchdog = field(default_factory=Watchdog)

    @property
    def name(self) -> str:
        name = getattr(self.factory, "__name__", "")
        return name if name.isidentifier() else "factory"


def _is_error(way: Any) -> Any:
    return isinstance(way, type) and issubclass(way, BaseException)


def _plain(value: Any) -> Any:
    """NumPy's integers and the like as ints."""
    try:
        return value if isinstance(value, bool) else index(value)
    except TypeError:
        return value


def _name(way: Any) -> str:
    return way.__name__ if isinstance(way, type) else repr(way)
