"""Events a second through each stage of `compare`, and through all of it."""

from functools import cache

import pytest

from bankalloc._trace import Lifetimes
from bankalloc.formats import read_trace
from bankalloc.sim import Banked, Geometry
from bankalloc.sim.internal import Numbering, Player
from bankalloc.study import compare
from bankalloc.study._metrics import observers_for
from tests.support import BUNDLED

CSV, RECORDING = BUNDLED / "mixed.csv", BUNDLED / "servers.events"


@cache
def events(path):
    return list(read_trace(path))


def check():
    return list(map(Lifetimes().apply, events(CSV)))


steps = cache(check)


def numbering():
    return Numbering(Banked(Geometry()), "banked", Geometry())


def number():
    return Player(numbering()).play(steps())


log = cache(number)


def observe():
    observers = observers_for(numbering())
    for observer in observers:
        observer.see(log(), None)
    return observers[0].figures(0)


STAGES = {
    "read a CSV": (CSV, lambda: list(read_trace(CSV))),
    "read a recording": (RECORDING, lambda: list(read_trace(RECORDING))),
    "check lifetimes": (CSV, check),
    "number, one strategy": (CSV, number),
    "measure, one strategy": (CSV, observe),
    "all, CSV and five strategies": (CSV, lambda: compare([CSV])),
}


@pytest.mark.parametrize("stage", STAGES)
def test_stage(timed, stage):
    path, run = STAGES[stage]
    assert timed(("stage", stage), run, len(events(path)), rounds=2)
