"""The `key value` pairs in the output of `rdma`, whether it is text or JSON.

Both forms are the same stream of pairs with different punctuation, so one pattern
reads both and needs no balanced braces.
"""

import json
import re
from collections.abc import Iterable, Iterator

from bankalloc.formats import _patterns as patterns

_TAIL = 1024  # More than the longest pair: this much is kept back until the next piece is in.
_UNESCAPED = {"n": "\n", "r": "", "t": " ", '"': '"'}


class Fields:
    """Yields `(key, value)`. JSON's `[{`, `{` and `]` come as keys with no value."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces = pieces
        self.tail = ""  # The end of the text, once it is read.
        self.blank = True  # Nothing so far but prompts, commands and an empty JSON list.
        self.sightings = 0  # How often something looked like a QP, readable or not.
        self._escaped = False

    def __iter__(self) -> Iterator[tuple[str, str]]:
        text, at = "", 0
        for piece, last in self._cleaned():
            keep = max(min(at, len(text) - _TAIL) - 1, 0)
            text, at = text[keep:] + piece, at - keep
            stop = len(text) if last else len(text) - _TAIL
            while (match := patterns.KEY.search(text, at)) and match.start() < stop:
                key, value, at = _pair(match)
                if value is not None:
                    yield key, value
            at = max(at, stop)
        self.tail = text[-_TAIL:]

    def _cleaned(self) -> Iterator[tuple[str, bool]]:
        """The text without decoration, cut at line ends where it has them."""
        rest = "\n"
        for piece in self._pieces:
            text = rest + piece
            end = text.rfind("\n")
            end = end if end > 0 else len(text.rstrip("\\"))
            yield self._clean(text[:end]), False
            rest = text[end:]
        yield self._clean(rest), True

    def _clean(self, text: str) -> str:
        self._escaped = self._escaped or ("\\" in text and bool(patterns.ESCAPED.search(text)))
        if self._escaped:
            text = patterns.ESCAPE.sub(lambda match: _UNESCAPED[match[1]], text)
        text = patterns.DECORATION.sub("", text.replace("\xa0", " "))
        if "rdma " in text:
            text = patterns.COMMAND.sub("\n$", text)
        if self.blank:
            lines = set(text.split("\n"))
            self.blank = all(patterns.PROMPT.match(line.strip("[]{} ")) for line in lines)
        self.sightings += len(patterns.QP_SIGHTING.findall(text))
        return text


def _pair(match: re.Match[str]) -> tuple[str, str | None, int]:
    """The key that `match` found, its value if it has a proper one, and where that ends."""
    text, at = match.string, match.end()
    if bracket := match["bracket"]:
        in_prompt = text.startswith(("]#", "]$"), match.start())
        return "".join(bracket.split()), None if in_prompt else "", at
    key = match["key"].replace("\n", "")
    if not match["colon"]:
        found = patterns.TEXT_VALUES.get(key, patterns.TEXT_NUMBER).match(text, at)
        value = found and found[0].replace("\n", "").strip()
    elif found := patterns.JSON_STRING.match(text, at):
        value = _unquote(found[0].replace("\n", ""))
    else:
        found = patterns.JSON_NUMBER.match(text, at)
        value = found[0].replace("\n", "") if found else "" if key == "data" else None
    if value is None and key in ("pid", "port") and text[at : at + 1].isdigit():
        value = "?"  # A number with an odd character in it. That is worth a warning.
    return key, value, found.end() if found else at


def _unquote(string: str) -> str:
    try:
        return str(json.loads(string, strict=False))
    except ValueError:
        return string[1:-1]
