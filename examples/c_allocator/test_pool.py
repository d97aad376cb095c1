"""Fuzz, benchmark and compare a C allocator. Run it with `pytest examples/c_allocator`."""

import runpy
import shutil
from pathlib import Path
from typing import Any

import pytest

from bankalloc import study
from bankalloc.sim import as_strategy
from bankalloc.testing import check_allocator


@pytest.fixture(scope="module")
def factory() -> Any:
    if shutil.which("cc") is None:
        pytest.skip("no C compiler found")
    return runpy.run_path(str(Path(__file__).with_name("pool.py")))["Pool"]


def test_it_is_correct(factory: Any, tmp_path: Path) -> None:
    check_allocator(
        factory,
        reuse="cyclic",
        max_size=2**12,
        timeout=60,
        log=tmp_path / "calls.py",  # If the C code crashes, this ends with the call that did it.
    )


def test_it_is_as_even_as_banked_in_the_benchmark(factory: Any) -> None:
    *_, banked, pool = study.bench([factory], size=4096, live=64, time_wait=0)
    assert (pool.allocator, pool.imbalance) == ("Pool", banked.imbalance)


def test_it_is_as_even_as_banked_on_a_recording(factory: Any) -> None:
    banked, pool = study.compare(["servers"], ["banked", as_strategy(factory)])
    assert (pool.strategy, pool.imbalance) == ("Pool", banked.imbalance)
