"""Read and write traces, and read what a real host recorded or listed."""

from bankalloc.formats._csv import write_trace
from bankalloc.formats._listing import ListedQp, read_listing
from bankalloc.formats._read_trace import read_trace
from bankalloc.formats._source import Source

__all__ = ["ListedQp", "Source", "read_listing", "read_trace", "write_trace"]
