"""Turn a path, `-` or an open file into text, however it was compressed and encoded."""

import codecs
import gzip
import io
import os
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from bankalloc import BankAllocWarning, FormatError

Source = str | os.PathLike[str] | IO[bytes] | IO[str]
Warn = Callable[[str], None]

CHUNK = 1 << 16

_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a spreadsheet: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet: save it as CSV",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
    b"BZh9": "compressed with bzip2: unpack it, or use gzip",
}

# Every row of data has one of these words. In the bytes they show whatever the encoding is.
_DATA_WORD = "lqpn|create_|destroy_|open_ctx|close_ctx"
_IN_TEXT, _IN_BYTES = re.compile(_DATA_WORD), re.compile(_DATA_WORD.encode())


def warn(message: str) -> None:
    warnings.warn(message, BankAllocWarning, stacklevel=3)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Only names can be outside ASCII, and the kernel cuts a process's name mid-character.
codecs.register_error("bankalloc.windows-1252", _as_windows_1252)


class Input:
    """A source that can be read more than once: first to check its limits, then to parse it.

    What comes from a pipe is kept in a temporary file as it is read.
    """

    def __init__(self, name: str, file: IO[Any], spool: IO[bytes] | None) -> None:
        self.name = name
        self._file, self._spool = file, spool
        self._start = file.tell() if spool is None else 0
        self._drained = False

    def blocks(self) -> Iterator[bytes]:
        """The bytes from the start, decompressed. All blocks but the last are full."""
        raw = io.BufferedReader(_Stream(self._raw_blocks()), CHUNK)
        stream: io.BufferedIOBase = raw
        if raw.peek(2).startswith(b"\x1f\x8b"):
            stream = gzip.GzipFile(fileobj=raw)
        try:
            while block := stream.read(CHUNK):
                yield block
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FormatError(f"{self.name}: the gzip data is cut or damaged: {error}") from None

    def text(self) -> Iterator[str]:
        """The text from the start, in pieces, with every kind of line end as a newline."""
        decoder, encoding = None, ""
        for block in self.blocks():
            if decoder is None:
                encoding = self._encoding(block)
                errors = "bankalloc.windows-1252" if encoding == "utf-8" else "replace"
                characters = codecs.getincrementaldecoder(encoding)(errors)
                decoder = io.IncrementalNewlineDecoder(characters, translate=True)
            text = decoder.decode(block).replace("\ufeff", "")
            if encoding != "utf-8" or b"\0" in block:
                self._check_one_encoding(block, text, encoding)
            yield text
        if decoder:
            yield decoder.decode(b"", final=True)

    def _check_one_encoding(self, block: bytes, text: str, encoding: str) -> None:
        words = _IN_BYTES.findall(block.replace(b"\0", b"").lower())
        if len(words) > len(_IN_TEXT.findall(text.lower())):
            raise FormatError(
                f"{self.name} starts as {encoding.upper()}, but has data in another encoding,"
                " as when files are joined: save all of it as UTF-8"
            )

    def _encoding(self, head: bytes) -> str:
        for magic, what in _FOREIGN.items():
            if head.startswith(magic):
                raise FormatError(f"{self.name} is {what}")
        even, odd = head[0:200:2].count(0), head[1:200:2].count(0)
        if head.startswith(codecs.BOM_UTF16_LE) or odd > even + len(head[:200]) // 4:
            return "utf-16-le"
        if head.startswith(codecs.BOM_UTF16_BE) or even > odd + len(head[:200]) // 4:
            return "utf-16-be"
        return "utf-8"

    def _raw_blocks(self) -> Iterator[bytes]:
        if self._spool is None:
            self._file.seek(self._start)
        else:
            self._spool.seek(0)
            while block := self._spool.read(CHUNK):
                yield block
        while not self._drained and (data := self._file.read(CHUNK)):
            block = data.encode(errors="replace") if isinstance(data, str) else data
            if self._spool is not None:
                self._spool.write(block)
            yield block
        self._drained = self._spool is not None  # A terminal would wait for a second Ctrl-D.


class _Stream(io.RawIOBase):
    """Blocks of bytes as a file, which is what gzip reads."""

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
