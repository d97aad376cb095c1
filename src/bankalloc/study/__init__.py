"""Benchmark allocators, compare strategies on workloads, and explain their imbalance."""

from bankalloc.study._bench import BenchResult, bench
from bankalloc.study._compare import compare
from bankalloc.study._explain import ContextShare, CqShare, Explanation, WorstSample, explain
from bankalloc.study._metrics import Result
from bankalloc.study._plots import plot
from bankalloc.study._summary import Summary, summarize
from bankalloc.study._workloads import events
from bankalloc.study._workloads._names import WORKLOADS

__all__ = [
    "WORKLOADS",
    "BenchResult",
    "ContextShare",
    "CqShare",
    "Explanation",
    "Result",
    "Summary",
    "WorstSample",
    "bench",
    "compare",
    "events",
    "explain",
    "plot",
    "summarize",
]
