"""Where the test data is, and how to read its expected results."""

import csv
import gzip
import json
import os
import re
import sys
import warnings
from functools import cache
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from unittest import mock

import pytest

import bankalloc
from bankalloc.sim import Device, replay

MUTATING = os.environ.get("HYPOTHESIS_PROFILE") == "mutate"  # The tests then run once a mutant.

native_only = pytest.mark.skipif(bankalloc.ENGINE != "native", reason="needs the native engine")
python_only = pytest.mark.skipif(bankalloc.ENGINE != "python", reason="needs the Python engine")

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
PACKAGE = Path(str(files("bankalloc")))
BUNDLED = PACKAGE / "study" / "recordings"

RECORDINGS = sorted([*BUNDLED.glob("*.csv"), *(DATA / "recordings").glob("*.csv")])
GEOMETRIES = json.loads((DATA / "vectors" / "devices.json").read_text())
VECTORS = [DATA / "vectors" / name for name in GEOMETRIES]


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))


def still_defined(figures):
    """A release's figures. Up to 0.5 affinity counted creates, which agrees only at 100%."""
    changed = ("affinity", "send_affinity")
    return {k: v for k, v in figures.items() if k not in changed or v in (1, "1.0", None, "")}


def bank_under(masks, id):
    return sum((id & mask).bit_count() % 2 << bit for bit, mask in enumerate(masks))


def import_again(folder):
    """A second copy of the package, from this folder. The first stays as it is."""

    def unload():
        names = [name for name in sys.modules if name.partition(".")[0] == "bankalloc"]
        return {name: sys.modules.pop(name) for name in names}

    first = unload()
    try:
        with mock.patch.object(sys, "path", [str(folder), *sys.path]):
            import_module("bankalloc.study")
    finally:
        second = unload()
        sys.modules.update(first)
    second["bankalloc"].own_modules = second
    return second["bankalloc"]


@cache
def python_engine(folder=PACKAGE.parent):
    """The package on the Python engine, whichever engine the tests run on."""
    with mock.patch.dict(os.environ, BANKALLOC_PURE="1"):
        return import_again(folder)


def repaired(read, source, cause, also=None):
    """What `read` gives for a damaged source in a repair. Without one, it must be an error."""
    with pytest.raises(bankalloc.FormatError, match=rf"(?=.*, line \d+: ).*{cause}.*--repair"):
        read(source)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = read(source, repair=True)
    messages = [str(each.message) for each in caught]
    (message,) = [each for each in messages if not also or also not in each]
    assert re.search(cause, message)
    return result


def check_small(factory, **options):
    """`check_allocator` with no optional call and no large table, unless those are asked for."""
    from bankalloc.testing import check_allocator

    is_sized = options.keys() & {"size", "geometries"}
    check_allocator(factory, **{"calls": []} | ({} if is_sized else {"max_size": 131}) | options)


def live_at_the_end(events):
    """Each QP's number, type and owner."""
    device = Device("ida")
    live = {outcome.created: outcome.event.qpn for outcome in replay(events, device)}
    return sorted(
        (live[qp], qp.type, qp.ctx and (qp.ctx.pid, qp.ctx.comm)) for qp in device.qps.values()
    )
