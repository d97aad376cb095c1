"""Turn a path, `-` or an open file into text."""

import codecs
import gzip
import io
import json
import os
import re
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from bankalloc import BankAllocWarning, FormatError

Source = str | os.PathLike[str] | IO[bytes] | IO[str]
Warn = Callable[[str], None]

CHUNK_SIZE = MAX_LINE = 64 * 1024

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet: save it as CSV",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
    b"BZh9": "compressed with bzip2: unpack it, or use gzip",
}

# Every row of data has one of these words.
_DATA_WORD = re.compile("lqpn|create_|destroy_|open_ctx|close_ctx", re.IGNORECASE)


def warn(message: str) -> None:
    warnings.warn(message, BankAllocWarning, stacklevel=3)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Only names can be outside ASCII. The kernel may cut a process's name in the middle of a character.
codecs.register_error("bankalloc.windows-1252", _as_windows_1252)


@contextmanager
def open_text(source: Source, name: str | None = None) -> Iterator[tuple[str, Iterator[str]]]:
    """A source's name, and its text in pieces. A file that the caller opened is left open."""
    with ExitStack() as stack:
        file: IO[Any]
        if not isinstance(source, str | os.PathLike):
            name, file = name or str(getattr(source, "name", "input")), source
        elif os.fspath(source) == "-":
            if sys.stdin is None:
                raise FormatError("standard input is closed")
            name, file = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        else:
            name, file = os.fspath(source), stack.enter_context(open(source, "rb"))
        yield name, _pieces(file, name)


def _pieces(file: IO[Any], name: str) -> Iterator[str]:
    """Every kind of line end becomes a newline."""
    stream: Any = io.BufferedReader(_Bytes(file), CHUNK_SIZE)
    try:
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=stream)
        head = stream.peek(8)
        for magic, what in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise FormatError(f"{name} is {what}")
        encoding = json.detect_encoding(head)  # UTF-8, unless it starts as UTF-16 does.
        with io.TextIOWrapper(stream, encoding, "bankalloc.windows-1252") as text:
            while piece := text.read(CHUNK_SIZE // 4):
                if "\0" in piece or not encoding.startswith("utf-8"):
                    _refuse_second_encoding(piece, name)
                yield piece.replace("\ufeff", "")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FormatError(f"{name}: the gzip data is cut or damaged: {error}") from None


def _refuse_second_encoding(text: str, name: str) -> None:
    """Rows in another encoding decode as nonsense, but their words still show in the bytes."""
    for codec in ("utf-16-le", "utf-16-be"):
        in_bytes = text.encode(codec).replace(b"\0", b"").decode("latin-1")
        if len(_DATA_WORD.findall(in_bytes)) > len(_DATA_WORD.findall(text)):
            raise FormatError(
                f"{name} has data in another encoding than it starts with,"
                " as when files are joined: save all of it as UTF-8"
            )


class _Bytes(io.RawIOBase):
    """The bytes of a binary or a text file. Closing this leaves that file open."""

    def __init__(self, file: IO[Any]) -> None:
        self._file, self._ended = file, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A character takes up to four bytes. A terminal would wait for a second Ctrl-D.
        data = b"" if self._ended else self._file.read(max(len(buffer) // 4, 1))
        block = data.encode(errors="replace") if isinstance(data, str) else data or b""
        buffer[: len(block)], self._ended = block, not block
        return len(block)
