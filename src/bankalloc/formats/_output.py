"""Write files whole or not at all, and names that no terminal or spreadsheet will run."""

import errno
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_MAX_LINKS = 40

FilePath = str | os.PathLike[str]


def printable(name: str, can_show: Callable[[str], object] = str.isprintable) -> str:
    """Return a name with escapes for its control characters, so that no terminal acts on them."""
    if all(map(can_show, name)):
        return name
    return "".join(char if can_show(char) else ascii(char)[1:-1] for char in name)


def shortened(names: Iterable[str], width: int, size: Callable[[str], int] = len) -> dict[str, str]:
    """Return each name as printable text of at most `width`, and no two alike.

    >>> list(shortened(["a-rather-long-run-1", "a-rather-long-run-2", "short"], 12).values())
    ['a-rat...un-1', 'a-rat...un-2', 'short']
    """
    texts = {name: printable(name) for name in names}
    short = {name: _elided(text, width, size) for name, text in texts.items()}
    counts = Counter(short.values())
    for clash in [text for text, count in counts.items() if count > 1]:
        alike = [name for name in short if short[name] == clash]
        shared = len(os.path.commonprefix([texts[name] for name in alike]))  # noqa: RUF071
        for name in alike:  # Show the part in which they differ.
            short[name] = _elided("..." + texts[name][max(shared - width // 4, 0) :], width, size)
    taken: set[str] = set()
    for name, text in short.items():
        count = 1
        while short[name] in taken:
            count += 1
            short[name] = _elided(text, width - len(f" #{count}"), size) + f" #{count}"
        taken.add(short[name])
    return short


def _elided(text: str, width: int, size: Callable[[str], int]) -> str:
    keep = width - 3
    short = text
    while size(short) > width:
        short = text[: keep - keep // 2] + "..." + text[max(len(text) - keep // 2, 0) :]
        keep -= 1
    return short


def escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def check_writable(path: FilePath) -> None:
    """Raise the OSError that `replacing` would, without touching the file."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if target.is_file() or not target.exists():
        try:
            tempfile.TemporaryFile(dir=target.resolve().parent).close()
        except OSError as error:
            error.filename = os.fspath(path)
            raise


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a file to write, which takes the place of `path` only if the block succeeds."""
    descriptor = _open_descriptor(Path(path))
    if descriptor is not None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        return
    if Path(path).exists() and not Path(path).is_file():  # It is a pipe or a device.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".bankalloc-{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _open_descriptor(path: Path) -> int | None:
    """Return the descriptor that a path such as /dev/stdout stands for.

    Writing must go through it. Replacing or reopening the file behind it would lose what is there.
    """
    for _ in range(_MAX_LINKS):
        folder = str(path.parent.resolve())
        if folder in ("/dev/fd", f"/proc/{os.getpid()}/fd") and path.name.isdecimal():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
