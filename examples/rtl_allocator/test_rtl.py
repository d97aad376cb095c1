"""Run the testbench on Icarus Verilog: `make test-rtl`."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cocotb_tools.runner import get_runner

HERE = Path(__file__).parent


@pytest.mark.parametrize("fault", [0, 1, 2])
def test_both_checks_pass_the_design_and_catch_each_fault(fault, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    runner, results, log = get_runner("icarus"), tmp_path / "results.xml", tmp_path / "log"
    runner.build(
        sources=[HERE / "bank_alloc.v"],
        hdl_toplevel="bank_alloc",
        parameters={"FAULT": fault},
        build_dir=tmp_path,
        timescale=("1ns", "1ps"),
    )
    with suppress(SystemExit):  # That is how the runner reports a failed test.
        runner.test("testbench", "bank_alloc", results_xml=str(results), log_file=log)
    print(log.read_text())

    cases = ElementTree.parse(results).iter("testcase")
    failed = {case.get("name"): case.find("failure") is not None for case in cases}
    assert failed == {"scoreboard": fault > 0, "kit": fault > 0}
    assert ("The shortest sequence found" in log.read_text()) == (fault > 0)
