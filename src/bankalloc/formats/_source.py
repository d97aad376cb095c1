"""Turn a path, `-` or an open file into text that can be read more than once.

A reader first checks a file's limits, and then parses it. A file that can seek is rewound for
each pass. What comes from a pipe is copied to a temporary file as it is read.
"""

import codecs
import gzip
import io
import json
import os
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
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


class Input:
    def __init__(self, name: str, file: IO[Any], spool: IO[bytes] | None) -> None:
        self.name = name
        self._file, self._spool = file, spool
        self._start = file.tell() if spool is None else 0
        self._drained = False

    def pieces(self) -> Iterator[str]:
        """The text from the start, in pieces, with every kind of line end as a newline."""
        stream: Any = io.BufferedReader(_Stream(self._blocks()), CHUNK_SIZE)
        try:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=stream)
            head = stream.peek(8)
            for magic, what in _OTHER_FORMATS.items():
                if head.startswith(magic):
                    raise FormatError(f"{self.name} is {what}")
            encoding = json.detect_encoding(head)  # UTF-8, unless it starts as UTF-16 does.
            with io.TextIOWrapper(stream, encoding, "bankalloc.windows-1252") as text:
                while piece := text.read(CHUNK_SIZE // 4):
                    if "\0" in piece or not encoding.startswith("utf-8"):
                        self._refuse_second_encoding(piece)
                    yield piece.replace("\ufeff", "")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FormatError(f"{self.name}: the gzip data is cut or damaged: {error}") from None

    def whole_lines(self) -> Iterator[str]:
        """The text in pieces that end where lines do."""
        number, rest = 1, ""
        for piece in self.pieces():
            text = rest + piece
            # No piece is longer than the limit, so only a line that spans pieces can be.
            if len(text.partition("\n")[0].encode()) > MAX_LINE:
                raise FormatError(f"{self.name}, line {number}: longer than the limit of 64 KiB")
            if "\0" in text:
                number += text.count("\n", 0, text.index("\0"))
                raise FormatError(f"{self.name}, line {number}: binary data, not UTF-8 or UTF-16")
            end = text.rfind("\n") + 1
            yield text[:end]
            number, rest = number + text.count("\n"), text[end:]
        yield rest

    def lines(self) -> Iterator[str]:
        """Each line, with its newline if it has one."""
        return chain.from_iterable(map(io.StringIO, self.whole_lines()))

    def _refuse_second_encoding(self, text: str) -> None:
        """Rows in another encoding decode as nonsense, but their words still show in the bytes."""
        for codec in ("utf-16-le", "utf-16-be"):
            in_bytes = text.encode(codec).replace(b"\0", b"").decode("latin-1")
            if len(_DATA_WORD.findall(in_bytes)) > len(_DATA_WORD.findall(text)):
                raise FormatError(
                    f"{self.name} has data in another encoding than it starts with,"
                    " as when files are joined: save all of it as UTF-8"
                )

    def _blocks(self) -> Iterator[bytes]:
        if self._spool is None:
            self._file.seek(self._start)
        else:
            self._spool.seek(0)
            while block := self._spool.read(CHUNK_SIZE):
                yield block
        while not self._drained and (data := self._file.read(CHUNK_SIZE)):
            block = data.encode(errors="replace") if isinstance(data, str) else data
            if self._spool is not None:
                self._spool.write(block)
            yield block
        self._drained = self._spool is not None  # A terminal would wait for a second Ctrl-D.


class _Stream(io.RawIOBase):
    """Blocks of bytes as a file. Closing it leaves the real file open."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._rest or next(self._blocks, b"")
        count = min(len(block), len(buffer))
        buffer[:count], self._rest = block[:count], block[count:]
        return count


@contextmanager
def open_input(source: Source) -> Iterator[Input]:
    """Open a source. A file that the caller opened is left open."""
    with ExitStack() as stack:
        file: IO[Any]
        if not isinstance(source, str | os.PathLike):
            name, file = str(getattr(source, "name", "input")), source
        elif os.fspath(source) == "-":
            if sys.stdin is None:
                raise FormatError("standard input is closed")
            name, file = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        else:
            name, file = os.fspath(source), stack.enter_context(open(source, "rb"))
        can_rewind = not isinstance(file, io.TextIOBase) and file.seekable()
        spool = None if can_rewind else stack.enter_context(tempfile.TemporaryFile())
        yield Input(name, file, spool)
