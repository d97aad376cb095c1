"""The `key value` pairs in the output of `rdma`, whether it is text or JSON.

Both forms are the same stream of pairs with different punctuation, so one pattern
reads both and needs no balanced braces. A pasted listing can be wrapped between
words or inside one, so the pattern lets a newline stand for a space or for nothing.
"""

import json
import re
from collections.abc import Iterable, Iterator

from bankalloc.sim._objects import QP_TYPES

_TAIL = 1024  # More than the longest pair: this much is kept back until the next piece is in.


def _wrapped(*words: str) -> str:
    return "|".join(r"\n?".join(map(re.escape, word)) for word in words)


def _run(char: str, most: int) -> str:
    return rf"{char}(?:\n?{char}){{0,{most - 1}}}+"


_KEYS = _wrapped(
    *("link", "dev", "ifname", "port", "lqpn", "type", "pid", "comm"),
    *("qp-type", "ps", "cm-idn", "cqn", "cqe", "srqn", "ctxn", "mrn", "pdn", "data", "qp"),
)
_KEY = re.compile(rf"(?<![\w-])({_KEYS})(\s?\"\s{{0,8}}:\s{{0,8}}|\s{{1,8}})|(\[\s?\{{|[{{\]])")
_STRING = re.compile(r'"(?:[^"\\]|\\[\s\S]){0,300}+"')
_NUMBER = re.compile(_run("[0-9]", 10) + "(?![0-9])")
_NAME = _run(r'[^\s/"]', 64)
_NEXT_RECORD = rf"(?:{_wrapped('link')})\s{{1,8}}{_NAME}\n?/"
_TEXT_VALUES = {
    "link": re.compile(rf"{_NAME}\n?/(?:\n?(?:{_run('[0-9]', 3)}|-))?"),
    "dev": re.compile(r"\S{1,64}"),
    "type": re.compile(rf"{_wrapped(*QP_TYPES)}|{_run('[A-Z0-9_]', 32)}(?=\s)"),
    "qp-type": re.compile("[A-Z]"),
    "ps": re.compile("[A-Z]"),
    # A kernel user is in brackets. A process's name has 15 bytes at most, and may have
    # spaces. It goes on over a line's end only if the record plainly ends after that.
    "comm": re.compile(
        rf"\[(?:\n?[\w.-]){{1,56}}\n?\](?!\S)"
        rf"|(?!drv_|(?<=\n){_NEXT_RECORD})(?:(?!\s(?:{_NEXT_RECORD}|drv_|wr_id| )|\\).){{1,15}}"
        rf"(?:(?<! )\n(?!drv_|0x)\w[\w.-]{{0,13}}(?= \n| ?\n?drv_|\n{_NEXT_RECORD}))?"
    ),
}
_DECORATION = re.compile(
    r"\x1b\[[0-9;]{0,32}[A-Za-z]"  # Colours.
    r"|(?<=\n)(?:[^\S\n]|>)+"  # Indents and mail quotes.
)
# A command line can hold fields too: rdma res show qp link hns_0/1 lqpn 8.
# If it has a state as well, a mailer has joined it to the first row, and it stays.
_COMMAND = re.compile(
    r'\n(?:(?!comm[ "]).){0,200}?rdma(?: +-\w+)* +r(?:e|es\w*)?\b(?!.{0,300}state\W+[A-Z]).{0,300}'
)
_PROMPT = re.compile(r"(?:.{0,200}[$#%])?\s*$")


class Fields:
    """Yields `(key, value)`. JSON's `[{`, `{` and `]` come as keys with no value."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces = pieces
        self.tail = ""  # The end of the text, once it is read.
        self.blank = True  # Nothing so far but prompts, commands and an empty JSON list.

    def __iter__(self) -> Iterator[tuple[str, str]]:
        text, at = "", 0
        for piece, last in self._cleaned():
            keep = max(min(at, len(text) - _TAIL) - 1, 0)
            text, at = text[keep:] + piece, at - keep
            stop = len(text) if last else len(text) - _TAIL
            while (match := _KEY.search(text, at)) and match.start() < stop:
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
            end = end if end > 0 else len(text)
            yield self._clean(text[:end]), False
            rest = text[end:]
        yield self._clean(rest), True

    def _clean(self, text: str) -> str:
        text = _DECORATION.sub("", text.replace("\xa0", " "))
        if "rdma " in text:
            text = _COMMAND.sub("\n$", text)
        if self.blank:
            self.blank = all(_PROMPT.match(line.strip("[]{} ")) for line in set(text.split("\n")))
        return text


def _pair(match: re.Match[str]) -> tuple[str, str | None, int]:
    """The key that `match` found, its value if it has a proper one, and where that ends."""
    text, at = match.string, match.end()
    if bracket := match[3]:
        in_prompt = text.startswith(("]#", "]$"), match.start())
        return "".join(bracket.split()), None if in_prompt else "", at
    key = match[1].replace("\n", "")
    if ":" not in match[2]:
        found = _TEXT_VALUES.get(key, _NUMBER).match(text, at)
        value = found and found[0].replace("\n", "").strip()
    elif found := _STRING.match(text, at):
        value = _unquote(found[0].replace("\n", ""))
    else:
        found = _NUMBER.match(text, at)
        value = found[0].replace("\n", "") if found else "" if key == "data" else None
    return key, value, found.end() if found else at


def _unquote(string: str) -> str:
    try:
        return str(json.loads(string, strict=False))
    except ValueError:
        return string[1:-1]
