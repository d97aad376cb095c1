"""Build the model with CMake, and check it: `make test-c`."""

import gzip
import subprocess
from pathlib import Path

import pytest

import bankalloc
from bankalloc import study
from bankalloc.formats import read_trace
from bankalloc.sim import Device, replay
from tests.support import GEOMETRIES, VECTORS, rows_of

pytestmark = pytest.mark.c


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    flags = [f"-DCMAKE_{each}_FLAGS=-Wall -Wextra -Wpedantic -Werror" for each in ("C", "CXX")]
    flags.append(f"-DBANKALLOC_DIR={bankalloc.get_include()}")
    subprocess.run(["cmake", "-S", Path(__file__).parent, "-B", folder, *flags], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.name)
def test_it_gives_every_number_that_the_driver_gave(built, path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    command = [built / "replay", *map(str, GEOMETRIES[path.name].values())]
    expected = [row["hns-context"] for row in rows_of(path) if row["op"].startswith("create")]
    assert subprocess.check_output(command, input=text).decode().split() == expected


def test_its_trace_goes_into_compare(built):
    (trace := built / "demo.csv").write_bytes(subprocess.check_output([built / "demo"]))
    driver, adaptive = study.compare([trace], ["hns-context", "adaptive"])
    assert (driver.peak_live, driver.imbalance > 2 * adaptive.imbalance) == (80, True)
    created = [o for o in replay(read_trace(trace), Device("hns-context")) if o.number is not None]
    assert [str(o.number) for o in created] == [o.event.name for o in created]
