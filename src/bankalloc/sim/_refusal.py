"""Decide what counts as a user's allocator refusing, for `as_strategy`, `bench` and the kit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from operator import index
from typing import Any

from bankalloc._errors import InUseError, NoSpaceError, NotAllocatedError

Method = Callable[..., Any]  # This is a method of a user's allocator.

_OURS = {"no_space": NoSpaceError, "not_allocated": NotAllocatedError, "in_use": InUseError}


@dataclass(frozen=True)
class Refusal:
    """This has the ways in which an allocator may refuse for one reason.

    False and any negative number always are, and so is None in place of an ID.
    """

    errors: tuple[type[Exception], ...]  # Our own is the last.
    values: tuple[object, ...]

    @property
    def _our_error(self) -> type[Exception]:
        return self.errors[-1]

    @property
    def keyword(self) -> str:
        return next(name for name, error in _OURS.items() if error is self._our_error)

    def matches(self, result: object) -> bool:
        """Return whether a returned value is a refusal. False is not 0."""
        # Nearly every result is so.
        if type(result) is int and result >= 0 and result not in self.values:
            return False
        if result is None:
            return self._our_error is NoSpaceError or None in self.values
        result = plain(result)
        if result is False or (isinstance(result, Real) and result < 0):
            return True
        return any(type(result) is type(value) and result == value for value in self.values)

    def call(self, method: Method, *arguments: int) -> Any:
        """Return the method's result. Any refusal is raised as our own error."""
        try:
            result = method(*arguments)
        except self._our_error:
            raise
        except self.errors as error:
            raise self._our_error(f"the allocator refused with {error!r}") from error
        except Exception as error:
            self.advise(error)
            raise
        if self.matches(result):
            raise self._our_error(f"the allocator refused with {result}")
        return result

    def advise(self, error: Exception) -> None:
        """Note on an unknown exception how to make it count as a refusal."""
        error.add_note(
            f"if that is how the allocator refuses, wrap it so that it raises"
            f" bankalloc.{self._our_error.__name__} or returns -1, or from Python pass"
            f" {self.keyword}=[{type(error).__name__}]"
        )

    def __str__(self) -> str:
        raised = [f"raise {error.__name__}" for error in self.errors]
        return " or ".join([*(f"return {value!r}" for value in self.values), *raised])


def refusal_for(keyword: str, ways: Iterable[object] = ()) -> Refusal:
    """Check the ways to refuse that a user gave for this keyword, and return them."""
    if isinstance(ways, str | type) or not isinstance(ways, Iterable):
        name = ways.__name__ if isinstance(ways, type) else repr(ways)
        raise TypeError(f"{keyword} must be a list, such as [{name}]")
    listed: list[Any] = list(ways)
    if any(isinstance(way, BaseException) for way in listed):
        raise TypeError(f"{keyword} takes the class of an exception, not an instance")
    values = tuple(plain(way) for way in listed if not is_error(way))
    return Refusal((*filter(is_error, listed), _OURS[keyword]), values)


def is_error(way: object) -> bool:
    return isinstance(way, type) and issubclass(way, BaseException)


def plain(value: Any) -> Any:
    """Return NumPy's integers, booleans and the like as Python's."""
    if type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    try:
        return index(value)
    except TypeError:
        return value
