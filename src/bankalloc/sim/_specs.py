"""Parse a spec, which names a strategy or a workload with its options: `NAME[:key=value]...`.

A spec that gives an option several values, with commas, is a sweep over all their combinations.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple, TypeVar

from bankalloc._core.arguments import Keywords

T = TypeVar("T")

MAX_RUNS = 10_000

_INTEGER = re.compile(r"[+-]?[0-9]+(?:_[0-9]+)*")
_FLOAT = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


class Spec(NamedTuple):
    """A spec names one strategy or workload.

    `name` is all but the options, such as `mine:Spill`.
    """

    label: str
    name: str
    options: Keywords


def name_in(text: str) -> str:
    """Return the name in a spec, whatever is wrong with its options."""
    return ":".join(part for part in text.split(":") if "=" not in part)


def sweep(text: str) -> list[Spec]:
    """Return every combination of the values. The last option changes fastest."""
    lists: dict[str, list[str]] = {}
    for part in text.split(":"):
        key, is_option, values = (piece.strip() for piece in part.partition("="))
        if not is_option and lists:
            raise ValueError(f"{text!r}: {part!r} is not an option: write key=value")
        if key in lists:
            raise ValueError(f"{text!r}: the option {key} is given twice")
        if is_option:
            lists[key] = list(dict.fromkeys(each.strip() for each in values.split(",")))
            if not key or "" in lists[key]:
                raise ValueError(f"{text!r}: {part!r} lacks a key or a value")
    name = name_in(text)
    return [
        Spec(label(name, texts), name, {key: _value(each) for key, each in texts.items()})
        for texts in choices(lists)
    ]


def labels(spec: object) -> list[object]:
    """Return the label of each of a sweep's combinations. Anything but text stands for itself."""
    return [each.label for each in sweep(spec)] if isinstance(spec, str) else [spec]


def choices(lists: Mapping[str, Sequence[object]]) -> list[Keywords]:
    """Return every way to choose one value for each key."""
    return [dict(zip(lists, values, strict=True)) for values in bounded_product(lists.values())]


def bounded_product(lists: Collection[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    check_runs(prod(map(len, lists)))
    return product(*lists)


def single(text: str) -> Spec:
    """Return the one thing that `text` names. Raise a ValueError if it is a sweep."""
    return only(sweep(text), text)


def only(found: list[T], text: object) -> T:
    if len(found) > 1:
        raise ValueError(
            f"{text!r} is a sweep of {len(found)}, but one is wanted here:"
            " give each option a single value"
        )
    return found[0]


def label(name: str, options: Mapping[str, object]) -> str:
    """Return a name with its options, as one would type it."""
    return ":".join([name, *(f"{key}={_text(each)}" for key, each in options.items())])


def check_runs(count: int) -> None:
    if count > MAX_RUNS:
        raise ValueError(f"a sweep of {count:,} runs is more than the limit of {MAX_RUNS:,}")


def options_of(owner: Callable[..., object]) -> list[str] | None:
    """Return the keywords that follow `owner`'s first argument, or None if it takes any."""
    try:
        parameters = list(inspect.signature(owner).parameters.values())
    except (TypeError, ValueError):  # Some callables have no signature to read.
        return None
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    named = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return [each.name for each in parameters[1:] if each.kind in named]


def check_options(name: str, given: Iterable[str], known: Collection[str] | None) -> None:
    for key in given:
        if known is not None and key not in known:
            has = f"its options are {', '.join(known)}" if known else "it has no options"
            raise ValueError(f"unknown option {key!r} for {name}: {has}")


def _value(text: str) -> object:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
