import subprocess
import sys

import pytest
from hypothesis import Phase, find, settings

from bankalloc import BankAllocator
from bankalloc.testing import ReferenceAllocator, traces
from tests.support import ROOT, check_small
from tests.testing import faulty
from tests.testing.faulty import FAULTY, Right


def script_for(factory, **options):
    with pytest.raises(AssertionError) as caught:
        check_small(factory, **options)
    return str(caught.value).partition("\n\n")[2]


@pytest.mark.parametrize("cls", FAULTY, ids=lambda cls: cls.__name__)
def test_each_fault_is_caught_without_luck_and_its_script_runs(cls):
    script = script_for(cls, reuse="cyclic", max_examples=1, seed=len(cls.__name__))
    assert script.count("a.") <= (70 if cls is faulty.LosesBit63 else 12)
    with pytest.raises((Exception, pytest.fail.Exception)):
        exec(script, {cls.__name__: cls})
    exec(script, {cls.__name__: Right})


def test_the_report_is_the_shortest_sequence():
    with pytest.raises(AssertionError) as caught:
        check_small(faulty.NeverWraps)
    assert str(caught.value).splitlines() == [
        "alloc() raised NoSpaceError() with 1 free",
        "The shortest sequence found:",
        "",
        "a = NeverWraps(1, 1, 0)  # size, num_banks, reserved",
        "a.alloc()  # 0",
        "a.free(0)",
        "a.alloc()",
    ]


@pytest.mark.parametrize("reuse", ["lowest", "cyclic"])
@pytest.mark.parametrize("cls", [BankAllocator, ReferenceAllocator])
def test_right_allocators_pass(cls, reuse):
    check_small(lambda size, n, r: cls(size, n, reserved=r, reuse=reuse), reuse=reuse)


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (Right, {"reuse": "cyclic"}),
        (faulty.TiesGoHigh, {}),
        (faulty.ReusesAtOnce, {"reuse": "lowest"}),
        (faulty.IgnoresLoads, {"balanced": False, "reuse": "cyclic"}),
        (faulty.MissesDoubleFrees, {"bad_frees": False}),
        (faulty.LosesTheOddEnd, {"geometries": [(16, 4, 2)]}),
    ],
)
def test_what_is_not_asked_for_is_not_checked(cls, options):
    check_small(cls, max_examples=20, **options)


def test_random_examples_reach_what_the_scripts_do_not():
    def factory(size, num_banks, reserved):
        return (faulty.LoadDrifts if num_banks == 7 else Right)(size, num_banks, reserved)

    assert ", 7, " in script_for(factory)


def test_a_seed_repeats_a_run():
    def geometries(seed):
        seen = []
        check_small(lambda *g: seen.append(g) or Right(*g), seed=seed, max_examples=10)
        return seen

    assert geometries(1) == geometries(1) != geometries(2)


@pytest.mark.parametrize("base", [Right, faulty.LoadDrifts])
def test_every_instance_is_closed_once(base):
    made, closed = [], []

    class Closing(base):
        def __init__(self, *geometry):
            super().__init__(*geometry)
            made.append(self)

        def close(self):
            closed.append(self)

    (check_small if base is Right else script_for)(Closing, max_examples=5)
    assert closed == made != []


def test_the_log_outlives_a_crash(tmp_path):
    code = f"""
import os
from bankalloc.testing import check_allocator
from tests.testing.faulty import Right
Right.free = lambda self, id: os._exit(9)
check_allocator(Right, log={str(tmp_path / "log.py")!r})
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 9
    assert (tmp_path / "log.py").read_text().splitlines()[-2:] == ["a.alloc()", "a.free(0)"]


@pytest.mark.parametrize("wrong", [{"reuse": "fifo"}, {"max_examples": 0}, {"geometries": []}])
def test_senseless_options_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        check_small(Right, **wrong)


def test_traces_reach_every_op_and_two_cqs():
    def rich(events):
        two_cqs = any(None is not e.send_cq != e.recv_cq is not None for e in events)
        return two_cqs and len({event.op for event in events}) == 6

    assert rich(find(traces(), rich, settings=settings(phases=[Phase.generate], max_examples=500)))
