import os
import signal

import pytest
from hypothesis import HealthCheck, Phase, settings

import bankalloc
from tests.support import MUTATING

shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **shared)
settings.register_profile("long", max_examples=1500, derandomize=False, print_blob=True, **shared)
settings.register_profile(
    "mutate", settings.get_profile("quick"), max_examples=20, phases=[Phase.generate]
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_report_header():
    return f"bankalloc engine: {bankalloc.ENGINE}"


@pytest.fixture(autouse=MUTATING)
def _end_a_mutant_that_loops():
    """mutmut would wait several times as long as all the tests take."""
    signal.signal(signal.SIGVTALRM, lambda *_: os._exit(1))
    if os.environ.get("MUTANT_UNDER_TEST") != "stats":  # That slow pass has no mutant.
        signal.setitimer(signal.ITIMER_VIRTUAL, 7)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
