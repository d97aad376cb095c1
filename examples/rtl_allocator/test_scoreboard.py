"""Run the SystemVerilog scoreboard on Verilator: `make test-rtl`."""

import subprocess
from pathlib import Path

import pytest

import bankalloc

HERE = Path(__file__).parent


@pytest.mark.parametrize("fault", [0, 1, 2])
def test_it_passes_the_design_and_catches_each_fault(fault, tmp_path):
    sources = [
        HERE / "scoreboard.sv",
        HERE / "bank_alloc.v",
        f"{bankalloc.get_include()}/bankalloc.c",
    ]
    build = ["verilator", "--binary", "-j", "0", "-Wno-WIDTH", f"-GFAULT={fault}", *sources]
    subprocess.run(build, cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "obj_dir" / "Vscoreboard"], capture_output=True, text=True)
    assert (done.returncode == 0, "4000 steps agree" in done.stdout) == (fault == 0, fault == 0)
    assert ("the design gave" in done.stdout) == (fault > 0)
