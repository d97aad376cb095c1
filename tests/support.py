"""Where the test data is, and how to read its expected results."""

import csv
import gzip
import json
import os
from importlib.resources import files
from pathlib import Path

MUTATING = os.environ.get("HYPOTHESIS_PROFILE") == "mutate"  # The tests then run once a mutant.

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
BUNDLED = Path(str(files("bankalloc"))) / "study" / "recordings"

RECORDINGS = sorted([*BUNDLED.glob("*.csv"), *(DATA / "recordings").glob("*.csv")])
GEOMETRIES = json.loads((DATA / "vectors" / "devices.json").read_text())
VECTORS = [DATA / "vectors" / name for name in GEOMETRIES]


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))


def bank_under(masks, id):
    return sum((id & mask).bit_count() % 2 << bit for bit, mask in enumerate(masks))
