r"""Pick the `key value` pairs out of a listing that is text, or JSON that `json` cannot read.

The two forms have the same pairs with different punctuation. So `KEY` finds the next key in either,
and needs no balanced braces. A pattern for that key then reads its value. A pasted listing can be
wrapped between words or inside one, so in every pattern a newline may stand for a space or for
nothing.

>>> [KEY.search(text)["key"] for text in ("lqpn 8", '"lqpn": 8', "lq\npn 8")]
['lqpn', 'lqpn', 'lq\npn']
>>> [match and match[0] for match in map(TEXT_NUMBER.match, ["8 type", "0x51 ", "8O ", "1,024 "])]
['8', '0x51', None, None]
>>> [TEXT_VALUES["link"].match(text)[0] for text in ("hns_0/1 lqpn", "hns_0/- ", "hns_0/lqpn")]
['hns_0/1', 'hns_0/-', 'hns_0/']
>>> [TEXT_VALUES["comm"].match(text)[0] for text in ("[ib_core] ", "my app drv_id 7")]
['[ib_core]', 'my app']
>>> [bool(QP_LOOKALIKE.match(text)) for text in ("LQPN=8 TYPE=RC STATE=RTS", "lqpn 8 has type RC")]
[True, False]
"""

import json
import re
from collections.abc import Iterator

from bankalloc.sim._trace import QP_TYPES


def _wrapped(*words: str) -> str:
    """Return a pattern for any one of the words, with a line break anywhere in it."""
    return "(?:" + "|".join(r"\n?".join(map(re.escape, word)) for word in words) + ")"


def _repeated(char: str, most: int) -> str:
    """Return a pattern for one to `most` of a character, with line breaks anywhere between."""
    return rf"{char}(?:\n?{char}){{0,{most - 1}}}+"


_KEYS = _wrapped(
    *("link", "dev", "ifname", "port", "lqpn", "type", "pid", "comm"),
    *("rqpn", "state", "rq-psn", "sq-psn", "path-mig-state"),
    *("qp-type", "ps", "cm-idn", "cqn", "cqe", "srqn", "ctxn", "mrn", "pdn", "data", "qp"),
)
_DEVICE = _repeated(r'[^\s/"]', 64)
_NEXT_ROW = rf"{_wrapped('link')}\s{{1,8}}{_DEVICE}\n?/"
_DRIVER_FIELD = rf"drv_\S*[ ](?!drv_|{_NEXT_ROW}|\\)\S"  # It has a value, unlike a name.
_DIGITS = rf"(?:0\n?[xX]\n?{_repeated('[0-9a-fA-F]', 8)}|{_repeated('[0-9]', 10)})"

KEY = re.compile(
    rf"""
    (?: (?<![\w-])                            # A key starts a word,
      | (?=link[ ]\S{{1,68}}[ ]lqpn) )        # or is a row's first, behind a pager's prompt.
    (?P<key> {_KEYS} )
    (?: (?P<colon> \s?"\s{{0,8}}:\s{{0,8}} )  # JSON
      | \s{{1,8}} )                           # Text
    | (?P<bracket> \[\s?\{{ | [{{\]] )
    """,
    re.VERBOSE,
)
JSON_STRING = re.compile(r'"(?:[^"\\]|\\[\s\S]){0,300}+"')

# A number must be all of its word. A listing may be cut short, so the text's end counts too.
JSON_NUMBER = re.compile(rf"{_DIGITS}(?:\.0)?+(?=\s*(?:[\]}}\"]|,(?![0-9])|$)|\s+[^\s0-9])")
TEXT_NUMBER = re.compile(rf"{_DIGITS}(?=\n|$|[^\S\n]++(?![0-9])|[\"'\\])")
_ODD_NUMBER = re.compile(r'-?[0-9][^\s"]{0,20}(?: [0-9]{1,9})?|\S{1,20}(?= comm )')

TEXT_VALUES = {
    "link": re.compile(
        rf"{_DEVICE}\n?/(?:\n?(?:{_repeated('[0-9]', 3)}(?![^\sl])|-|[0-9][^\sl]{{1,9}}))?"
    ),
    "dev": re.compile(r"\S{1,64}"),
    "type": re.compile(rf"{_wrapped(*QP_TYPES)}(?![A-Z0-9_])|{_repeated('[A-Z0-9_]', 32)}(?=\s)"),
    "state": re.compile(_repeated("[A-Z]", 16)),
    "path-mig-state": re.compile(_repeated("[A-Z]", 16)),
    "qp-type": re.compile("[A-Z]"),
    "ps": re.compile("[A-Z]"),
    "comm": re.compile(
        rf"""
        \[ (?:\n?[\w.-]){{1,56}} \n? \] (?!\S)    # A kernel user is in brackets.
        |
        (?! {_DRIVER_FIELD} | (?<=\n){_NEXT_ROW} )  # A process's name may be empty.
        (?: \\x[0-9a-f]{{2}}                                        # It may have escaped bytes,
          | (?! \s(?:{_NEXT_ROW}|drv_|wr_id|[ ]) | \\ ) . ){{1,15}}  # and spaces.
        (?: (?<![ ]) \n (?!drv_|0x) \w[\w.-]{{0,13}}                 # It goes on over a line's end
            (?= [ ]\n | [ ]?\n?drv_ | \n{_NEXT_ROW} ) )?             # only if the row then ends.
        """,
        re.VERBOSE,
    ),
}

# This matches what looks like a QP's row in any spelling, with nothing but fields from its lqpn to
# its type and state. Each must have been read. A sentence has other words between, and a cm_id has
# a qp-type.
_GAP = r"(?:&\w{2,6};|\W){1,40}+"
_TYPE = rf"type {_GAP} (?:{'|'.join(QP_TYPES)})\b"
QP_LOOKALIKE = re.compile(
    rf"""
    lqpn {_GAP} \w++ {_GAP}
    (?: (?!lqpn) [\w-]++ {_GAP} (?-i:[0-9A-Z]\w*+) {_GAP} ){{0,12}}?
    (?: {_TYPE} {_GAP} state | state {_GAP} \w++ {_GAP} {_TYPE} )
    """,
    re.VERBOSE | re.IGNORECASE,
)

# A sentence goes on after the number with punctuation, or with a word that starts no field.
MENTION = re.compile(
    r"""
    lqpn \s+ \w+
    (?: [.,:;!?)]+ \s
      | [ ]+ (?! (?:rq?p?n?|ty?p?e?)\b                                  # It may be wrapped or cut.
               | (?: (?:\S+\s+[0-9A-Z]\w*+ | drv_\S+\s+\S+ | comm\s.{1,58}?) \s+ ){1,40}? type )
        [A-Za-z(] )
    """,
    re.VERBOSE,
)

# This matches a field of a QP's row, where it could also be taken for more of a process's name.
_FIELD = re.compile(r"\s(?:(rqpn|[rs]q-psn|pdn|pid)\s+[0-9]|(type|state|path-mig-state)\s+[A-Z])")

DECORATION = re.compile(
    r"""
    \x1b\[ [0-9;]{0,32} [A-Za-z]      # These are colours,
    | --More--(?:\([0-9]{1,3}%\))?    # a pager's prompt,
    | (?<=\n) (?:[^\S\n]|>)+          # and indents and mail quotes.
    """,
    re.VERBOSE,
)

# Automation tools log a listing inside a JSON or Python string.
ESCAPED = re.compile(r'\\n(?:link |\s*\\")|\\"lqpn\\"\s*:')
ESCAPE = re.compile(r'\\+([nrt"])')

# A command line can hold fields too: rdma res show qp link hns_0/1 lqpn 8.
COMMAND = re.compile(
    r"""
    \n (?:
        (?: (?!comm[ "]) . ){0,200}?                     # Anything, then an rdma command,
        rdma (?:[ ]+-\w+)* [ ]+ (?:r|re|res\w*|stat\w*) \b
      | (?: \[[^\]\n]{0,80}\] | \S{1,40}@\S{1,80} )?     # or a prompt, then anything but a row.
        [$#%] [ ] (?![ ]*(?:link[ ]|[\[{"]))
    )
    (?! .{0,300} state\W+[A-Z] )                         # A mailer may have joined a row to it.
    .{0,300}
    """,
    re.VERBOSE,
)
PROMPT = re.compile(r"(?:.{0,200}[$#%])?\s*$")


def cleaned(text: str) -> str:
    """Return the text without escapes, colours, mail quotes and commands.

    It starts with a newline.
    """
    if "\\" in text and ESCAPED.search(text):
        text = ESCAPE.sub(lambda match: {"n": "\n", "r": "", "t": " ", '"': '"'}[match[1]], text)
    text = DECORATION.sub("", "\n" + text.replace("\xa0", " "))
    return COMMAND.sub("\n$", text)


def is_blank(text: str) -> bool:
    """Return whether cleaned text has only prompts and an empty JSON list."""
    return all(PROMPT.match(line.strip("[]{} ")) for line in set(text.split("\n")))


def fields_in(text: str) -> Iterator[tuple[str, str, int]]:
    """Yield each key that has a proper value, with that value and its own offset.

    JSON's `[{`, `{` and `]` are keys with an empty value.
    """
    position = 0
    keys_in_row: set[str] = set()
    while match := KEY.search(text, position):
        key, colon, bracket = match.groups()
        position = match.end()
        if bracket:
            if not text.startswith(("]#", "]$"), match.start()):  # That would be a prompt.
                yield "".join(bracket.split()), "", match.start()
            continue
        key = key.replace("\n", "")
        if key == "link":
            keys_in_row.clear()
        keys_in_row.add(key)
        if colon:
            found = JSON_STRING.match(text, position) or JSON_NUMBER.match(text, position)
        elif key == "comm":
            found = TEXT_VALUES[key].match(
                text, position, _end_of_name(text, position, keys_in_row)
            )
        else:
            found = TEXT_VALUES.get(key, TEXT_NUMBER).match(text, position)
        if found:
            value = found[0].replace("\n", "")
            position = found.end()
            yield key, _unquote(value) if found.re is JSON_STRING else value.strip(), match.start()
        elif colon and key == "data":
            yield key, "", match.start()
        elif key in ("pid", "port", "lqpn") and (odd := _ODD_NUMBER.match(text, position)):
            yield key, odd[0].rstrip(","), match.start()  # The caller reports it.


def _end_of_name(text: str, start: int, keys_in_row: set[str]) -> int:
    """Return where a process's name must end. It may have spaces, so only a new field ends it."""
    for field in _FIELD.finditer(text, start, start + 40):
        if "\n" not in text[start : field.end()] and (field[1] or field[2]) not in keys_in_row:
            return field.start()
    return len(text)


def _unquote(string: str) -> str:
    try:
        return str(json.loads(string, strict=False))
    except ValueError:
        return string[1:-1]
