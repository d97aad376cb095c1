import io
import sys
from pathlib import Path

import pytest

from bankalloc.formats import read_trace
from bankalloc.study import WORKLOADS, events


def test_the_list_has_each_workload_with_its_options(run):
    out = run("workload").out
    assert all(f"\n{name} " in f"\n{out}" for name in WORKLOADS)
    assert "all-to-all:ranks=64:local=8\n" in out
    assert "--num-qps 256" in out


@pytest.mark.parametrize("spec", ["mpi", "channels:peers=2"])
def test_a_workload_prints_as_a_trace(run, spec):
    done = run("workload", spec, "--seed", 3)
    assert (list(read_trace(io.StringIO(done.out))), done.err) == (list(events(spec, seed=3)), "")


def test_near_full_says_which_flags_give_its_device(run):
    done = run("workload", "near-full")
    assert done.err.endswith("--num-qps 256\n")
    assert run("replay", "-", "--num-qps", 256, stdin=done.out) == run("replay", "near-full")


def test_a_file_wins_over_a_name(run):
    assert run("replay", "perftest", "--until", 1).out.count("\n1 created") == 1
    Path("perftest").write_text("op,name\ncreate_qp,mine\n")
    assert "mine" in run("replay", "perftest").out
    assert "No such file or workload" in run("replay", "perftes").err


def test_control_characters_are_spelt_out_on_a_terminal_and_kept_in_a_file(run, monkeypatch):
    trace = "op,name\nopen_ctx,a\x1b[2Jb\n"
    assert "a\x1b[2Jb" in run("workload", "-", stdin=trace).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert r"a\x1b[2Jb" in run("workload", "-", stdin=trace).out
