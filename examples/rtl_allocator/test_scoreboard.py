"""Run the SystemVerilog examples on Verilator: `make test-rtl`."""

import subprocess
from pathlib import Path

import pytest

import bankalloc

HERE = Path(__file__).parent


def verilate(folder, options, *names):
    sources = [*(HERE / name for name in names), f"{bankalloc.get_include()}/bankalloc.c"]
    command = f"verilator -j 0 -MAKEFLAGS OPT_FAST=-O2 {options}".split()
    subprocess.run([*command, *sources], cwd=folder, check=True)


@pytest.mark.parametrize("fault", [0, 1, 2])
def test_it_passes_the_design_and_catches_each_fault(fault, tmp_path):
    verilate(tmp_path, f"--binary -Wno-WIDTH -GFAULT={fault}", "scoreboard.sv", "bank_alloc.v")
    done = subprocess.run([tmp_path / "obj_dir" / "Vscoreboard"], capture_output=True, text=True)
    assert (done.returncode == 0, "4000 steps agree" in done.stdout) == (fault == 0, fault == 0)
    assert ("the design gave" in done.stdout) == (fault > 0)


def test_a_saved_model_goes_on_in_another_process_with_the_same_qpns(tmp_path):
    verilate(tmp_path, "--cc --exe --build --savable", "savable.sv", "savable.cpp")
    model = bankalloc.BankAllocator(64, 4, reuse="cyclic")
    for _run in range(4):
        printed = subprocess.check_output([tmp_path / "obj_dir" / "Vsavable"], cwd=tmp_path).split()
        assert len(printed) == 8
        for qpn in map(int, printed):
            assert qpn == model.alloc([2, 3])
            if qpn % 3:
                model.free(qpn)
