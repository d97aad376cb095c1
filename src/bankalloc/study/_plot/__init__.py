"""The figure of a comparison: each bank's load over time, and imbalance against affinity."""

from bankalloc.study._plot._saving import check_target, plot

__all__ = ["check_target", "plot"]
