"""Build the model with CMake, and check it: `make test-c`."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

import bankalloc
from bankalloc import study
from bankalloc.sim import Device, Geometry
from tests.support import GEOMETRIES, ROOT, VECTORS, rows_of

pytestmark = pytest.mark.c


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    flags = [f"-DCMAKE_{each}_FLAGS=-Wall -Wextra -Wpedantic -Werror" for each in ("C", "CXX")]
    flags.append("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    subprocess.run(["cmake", "-S", Path(__file__).parent, "-B", folder, *flags], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel"], check=True)
    return folder


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.name)
def test_it_gives_every_number_that_the_driver_gave(built, path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    command = [built / "replay", *map(str, GEOMETRIES[path.name].values())]
    expected = [row["hns-context"] for row in rows_of(path) if row["op"].startswith("create")]
    assert subprocess.check_output(command, input=text).decode().split() == expected


def test_its_own_numbers_score_as_the_drivers_strategy_does(built):
    (trace := built / "demo.csv").write_bytes(subprocess.check_output([built / "demo"]))
    actual, driver = study.compare([trace], ["actual", "hns-context"], Geometry(num_qps=256))
    granted = [event for event in study.events(trace) if event.name != "refused"]
    (adaptive,) = study.compare({"demo": granted}, ["adaptive"], Geometry(num_qps=256))
    for metric in ("imbalance", "peak_bank_load", "peak_live", "failures", "highest_qpn"):
        assert getattr(actual, metric) == getattr(driver, metric), metric
    assert (actual.weight, actual.peak_live, actual.failures) == ("time", 110, 2)
    assert (driver.affinity, adaptive.failures) == (1, 0)
    assert actual.imbalance > 2 * adaptive.imbalance


def test_a_restored_model_goes_on_with_the_drivers_qpns(built):
    device = Device(strategy="hns-context")
    ctx = device.open_context()
    cq = device.create_cq(ctx)
    device.create_qp(ctx, send_cq=cq)
    for _ in range(5):
        device.destroy_qp(device.create_qp(ctx, send_cq=cq))
    other = device.open_context()
    pairs = [(ctx, cq), (other, device.create_cq(other))] * 3
    qpns = " ".join(str(device.create_qp(ctx, send_cq=cq).qpn) for ctx, cq in pairs)
    printed = subprocess.check_output([built / "checkpoint"], text=True).splitlines()
    version = f"bankalloc {bankalloc.__version__}"
    assert printed[:3] == [version, f"original: {qpns}", f"restored: {qpns}"]
    ids = bankalloc.BankAllocator(8, 2)
    ids.retire(ids.alloc_many(3)[0])
    assert printed[3:] == [f"beside a retired number: {ids.alloc()} {ids.alloc()}"]


def test_the_library_is_optimised_and_position_independent_with_no_build_type(built):
    commands = json.loads((built / "compile_commands.json").read_text())
    [command] = [each["command"] for each in commands if each["file"].endswith("bankalloc.c")]
    assert {"-O2", "-fPIC"} <= set(command.split())


@pytest.mark.parametrize(
    ("lines", "level"),
    [
        ('set(CMAKE_C_FLAGS "-g -O0")', "-O0"),
        ("add_compile_options(-O3)", "-O3"),
        ("set(CMAKE_BUILD_TYPE Debug)", None),
    ],
)
def test_a_users_own_level_of_optimisation_wins(tmp_path, lines, level):
    project = "cmake_minimum_required(VERSION 3.16)\nproject(mine C)"
    (tmp_path / "CMakeLists.txt").write_text(f'{project}\n{lines}\nadd_subdirectory("{ROOT}" lib)')
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "b", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run(command, check=True)
    [compiled] = json.loads((tmp_path / "b" / "compile_commands.json").read_text())
    levels = [word for word in compiled["command"].split() if word.startswith("-O")]
    assert [None, *levels][-1] == level
