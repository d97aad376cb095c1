"""Turn a path, `-` or an open file into text, whole or not at all.

xopen unpacks compressed data, and webencodings follows a byte-order mark.
"""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from bankalloc import BankAllocWarning, FormatError

Source = str | os.PathLike[str] | IO[bytes] | IO[str]
Warn = Callable[[str], None]

MAX_LINE = 64 * 1024

_READ_SIZE = MAX_LINE // 4  # A byte that is not UTF-8 becomes four characters.
_MARK = "\ufeff"  # Joined files have a byte-order mark each.

# In these two formats, Python takes a damaged later stream for the end of the file.
_UNPACKERS = {"LZMAFile": "xz", "BZ2File": "bzip2"}


def warn(message: str) -> None:
    warnings.warn(message, BankAllocWarning, stacklevel=3)


def quoted_printable(name: str) -> FormatError:
    return FormatError(
        f"{name} seems to be encoded as quoted-printable, as mail often is:"
        " decode it with `python -m quopri -d`"
    )


@contextmanager
def open_text(source: Source, name: str | None = None) -> Iterator[tuple[str, Iterator[str]]]:
    """Give a source's name, and its text in pieces. A file that the caller opened is left open."""
    with ExitStack() as stack:
        file: IO[Any]
        if not isinstance(source, str | os.PathLike):
            name = name or str(getattr(source, "name", "input"))
            file = source
        elif os.fspath(source) == "-":
            if sys.stdin is None:
                raise FormatError("standard input is closed")
            name = "standard input"
            file = getattr(sys.stdin, "buffer", sys.stdin)
        else:
            name = name or os.fspath(source)
            file = stack.enter_context(open(source, "rb"))
        # In a non-blocking pipe, a pause looks like the end.
        with suppress(AttributeError, OSError):
            if not file.seekable() and not os.get_blocking(file.fileno()):
                os.set_blocking(file.fileno(), True)
                stack.callback(os.set_blocking, file.fileno(), False)
        yield name, _pieces(file, name)


def _pieces(file: IO[Any], name: str) -> Iterator[str]:
    """Yield the decoded text in pieces. Every kind of line end becomes a newline."""
    from webencodings import iter_decode  # Only a reader needs to load it.

    decoded, _ = iter_decode(_unpacked(file, name), "utf-8", "backslashreplace")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for piece in decoded:
        if "\0" in piece:
            raise FormatError(
                f"{name} has binary data: if it is an archive, unpack it first. Otherwise save it"
                " as CSV or plain text, all in UTF-8 or in UTF-16 with a byte-order mark"
            )
        yield newlines.decode(piece).replace(_MARK, "")
    yield newlines.decode("", final=True)


def _unpacked(file: IO[Any], name: str) -> Iterator[bytes]:
    from xopen import xopen  # Only a reader needs to load it.

    stream = io.BufferedReader(_Bytes(file))
    with xopen(stream, "rb", threads=0) as data:
        if tool := _UNPACKERS.get(type(data).__name__):
            raise FormatError(
                f"{name} is compressed with {tool}, which Python cannot be trusted to read whole:"
                f" unpack it with `{tool} -dc`, or use gzip or zstd"
            )
        try:
            while block := data.read(_READ_SIZE):
                yield block
        except Exception as error:  # Each decompressor has errors of its own.
            if data is stream or isinstance(error, MemoryError):
                raise
            raise FormatError(f"{name}: the compressed data is cut or damaged: {error}") from None


class _Bytes(io.RawIOBase):
    """This gives the bytes of a binary or a text file, in whole buffers.

    Closing this leaves it open.
    """

    def __init__(self, file: IO[Any]) -> None:
        self._file = file
        self._held = b""
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # After the end, a terminal would wait for a second Ctrl-D.
        while len(self._held) < len(buffer) and not self._ended:
            data = self._file.read(_READ_SIZE)
            if data is None:
                raise FormatError("the input is non-blocking, and has paused: make it blocking")
            self._held += data.encode(errors="backslashreplace") if isinstance(data, str) else data
            self._ended = not data
        block = self._held[: len(buffer)]
        self._held = self._held[len(buffer) :]
        buffer[: len(block)] = block
        return len(block)
