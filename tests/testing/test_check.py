"""`check_allocator` catches each planted fault, and passes its mended twin."""

import subprocess
import sys

import pytest

from bankalloc import BankAllocator, Ida
from bankalloc.testing import (
    ReferenceAllocator,
    check_allocator,
)
from tests.support import ROOT, check_small
from tests.testing import faulty, planted
from tests.testing.faulty import FAULTY, Right
from tests.testing.planted import PLANTED, Mended
from tests.testing.reported import (
    antrea_block_marks,
    bedrock_restore_keeps_free_list,
    idr_bit_30,
    k8s_claim_counted_twice,
    mqtt_wrap_16,
)
from tests.testing.support import UNBANKED, Table, assert_tells_apart, report, slow

BANKED_CALLS = ["claim", "alloc_block", "alloc_many", "free_many", "among"]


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


@pytest.mark.parametrize("reuse", [slow("lowest"), "cyclic"])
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


def is_slow(cls):
    is_large = "max_size" in cls.needs and cls is not planted.TruncatesAFreeTo24Bits
    return is_large or cls is planted.BlockSkipsTheRestOfAWord


@pytest.mark.parametrize(
    "cls",
    [slow(cls) if is_slow(cls) else cls for cls in PLANTED],
    ids=lambda cls: cls.__name__,
)
def test_each_planted_fault_is_caught(cls):
    text = report(cls, **cls.needs)
    if "threads" in cls.needs:
        assert text.startswith(f"With 4 threads on {cls.__name__}(")
    elif cls is planted.OverflowsAtTheTop:  # A negative ID is a refusal, but it has been counted.
        assert "== -2147483648" in text
    else:
        assert_tells_apart(text, cls, Mended)


@pytest.mark.slow
def test_their_mended_twin_passes_everything():
    calls = ["claim", "alloc_block", "alloc_many", "free_many", "alloc_range"]
    check_small(Mended, **UNBANKED, **planted.LARGE, calls=calls, fill=False)  # It scans from 0.
    check_small(Mended, **UNBANKED, max_size=69_632, calls=calls, threads=4, timeout=600)
    check_small(Mended, **UNBANKED, calls=calls, reuse="lowest", geometries=[(40, 1, 0)])


@pytest.mark.slow
@pytest.mark.parametrize("module", [antrea_block_marks, idr_bit_30, mqtt_wrap_16])
def test_faults_from_public_bug_reports_at_real_sizes(module):
    options = {"max_size": 2**31, "calls": ["alloc_block"] * (module is antrea_block_marks)}
    assert_tells_apart(report(module.Faulty, **options), module.Faulty, module.Fixed)
    check_small(module.Fixed, **UNBANKED, **options, fill=False)  # Some scan from 0.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reuse", "masks"),
    [("cyclic", None), ("lowest", None), ("cyclic", (0x9, 0x12, 2**30 + 4))],
)
def test_our_own_allocator_passes_everything(reuse, masks):
    check_small(
        lambda size, n, r: BankAllocator(size, n, reserved=r, reuse=reuse, bank_masks=masks),
        **{"reuse": reuse, "bank_masks": masks, "max_size": 2**31, "calls": BANKED_CALLS},
        **{"threads": 4, "timeout": 600, "max_examples": 30},
    )


@pytest.mark.slow
def test_our_own_ida_passes_everything():
    class Window:
        def __init__(self, size, num_banks, reserved):
            ida = Ida()
            self.free, self.alloc_range = ida.free, ida.alloc_range
            self.alloc = lambda: ida.alloc_range(reserved, size - 1)

    check_small(
        Window,
        **{"reuse": "lowest", "balanced": False, "geometries": [(131, 1, 0), (9, 1, 3)]},
        **{"max_size": 2**31, "calls": ["alloc_range"], "threads": 4, "timeout": 600},
    )


@pytest.mark.parametrize(
    "wrong",
    [
        {"calls": ["realloc"]},
        {"bad_frees": "quiet"},
        {"timeout": 0},
        *({"threads": each} for each in (-1, 1, True)),
        {"max_size": 2**31 + 1},
        {"max_size": 8, "geometries": [(9, 1, 0)]},
        {"bank_masks": [1], "geometries": [(9, 1, 0)]},
        {"no_space": KeyError},
        {"in_use": [KeyError()]},
    ],
)
def test_a_senseless_option_is_named(wrong):
    with pytest.raises((ValueError, TypeError), match=next(iter(wrong))):
        check_small(Right, **wrong)


@pytest.mark.slow
def test_our_own_allocator_passes_the_plain_call_which_makes_all_its_calls():
    made = set()

    class Watched(BankAllocator):
        def __getattribute__(self, name):
            made.add(name)
            return super().__getattribute__(name)

    check_allocator(lambda size, n, r: Watched(size, n, reserved=r), max_examples=20)
    assert made >= {"claim", "retire", "alloc_many", "free_many", "alloc_block", "restore"}


@pytest.mark.parametrize(
    "wrong",
    [
        {"num_banks": 0},
        {"reserved": -1},
        {"bad_claims": "quiet"},
        {"reserved": 1, "geometries": [(9, 1, 0)]},
        {"num_banks": 4, "bank_masks": [1]},
        {"max_size": 5, "reserved": 5},
    ],
)
def test_options_that_disagree_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        check_small(Mended, **wrong)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (bedrock_restore_keeps_free_list, {"calls": ["snapshot"]}),
        (k8s_claim_counted_twice, {"calls": ["claim"], "bad_claims": "ignored"}),
    ],
)
def test_faults_from_public_bug_reports(module, options):
    assert_tells_apart(report(module.Faulty, **options), module.Faulty, module.Fixed)
    check_small(module.Fixed, **UNBANKED, **options)


def test_it_runs_inside_a_users_given_and_leaves_no_folder(tmp_path):
    code = f"""
import os, sys
sys.path.insert(0, {str(ROOT)!r})
from hypothesis import given, settings, strategies as st
from bankalloc.testing import check_allocator
from tests.testing.faulty import Right
check_allocator(Right, max_examples=3, max_size=20)
assert os.listdir() == []
@settings(max_examples=2, deadline=None)
@given(st.integers(1, 4))
def test(banks):
    check_allocator(Right, num_banks=banks, max_examples=3, max_size=20)
test()
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        {"reserved": 9},
        {"reserved": 0, "max_size": 9},
        {"reserved": 0, "geometries": [(9, 1, 0)]},
    ],
)
def test_size_needs_reserved_and_nothing_that_contradicts_it(wrong):
    with pytest.raises(ValueError, match=r"^size"):
        check_small(Table, size=9, **wrong)
