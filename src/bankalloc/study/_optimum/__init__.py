"""`optimum`: the bank for each CQ that gives the least imbalance at full affinity.

It knows the future, and is a search, not a proof. `_problem` boils a trace down, `_sketch`
finds a good placement on a coarse picture of it, and `_search` improves that on the true cost.
"""

from bankalloc.study._optimum._search import optimum_for, whole_trace

__all__ = ["optimum_for", "whole_trace"]
