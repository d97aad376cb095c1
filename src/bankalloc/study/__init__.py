"""Compare strategies on recorded and synthetic workloads."""

from bankalloc.study._compare import compare
from bankalloc.study._metrics import Result
from bankalloc.study._plot import plot
from bankalloc.study._workloads import WORKLOADS

__all__ = ["WORKLOADS", "Result", "compare", "plot"]
