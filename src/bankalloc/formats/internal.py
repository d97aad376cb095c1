"""What the packages above use of the formats. This is not part of the public interface."""

from bankalloc.formats._csv_writer import write_rows
from bankalloc.formats._listing_writer import json_listing, listed_fields, text_listing
from bankalloc.formats._source import Warn, warn
from bankalloc.formats._trace import read_events

__all__ = [
    "Warn",
    "json_listing",
    "listed_fields",
    "read_events",
    "text_listing",
    "warn",
    "write_rows",
]
