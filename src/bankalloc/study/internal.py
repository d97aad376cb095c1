"""What the command line uses of the study. This is not part of the public interface."""

from bankalloc.study._execution import execute
from bankalloc.study._explain import explanation_of
from bankalloc.study._metrics import COLUMNS, imbalance_of
from bankalloc.study._plan import DEFAULT_STRATEGIES, plan, plan_one
from bankalloc.study._plot import check_target
from bankalloc.study._summary import check_baseline
from bankalloc.study._weights import Weight
from bankalloc.study._workloads import TraceFile, is_built_in, options_of, resolve

__all__ = [
    "COLUMNS",
    "DEFAULT_STRATEGIES",
    "TraceFile",
    "Weight",
    "check_baseline",
    "check_target",
    "execute",
    "explanation_of",
    "imbalance_of",
    "is_built_in",
    "options_of",
    "plan",
    "plan_one",
    "resolve",
]
