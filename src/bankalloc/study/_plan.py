"""From what a user asks to compare, to the runs that answer it. Mistakes show here, early."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from bankalloc import BankAllocWarning, _specs
from bankalloc._core.arguments import integer
from bankalloc.sim import Geometry
from bankalloc.sim.internal import OPTIMUM, factory_for, name_of, runnable_on
from bankalloc.study._run import Run, StrategySpec
from bankalloc.study._weights import Weight, check_weight, no_times
from bankalloc.study._workloads import WORKLOADS, TraceFile, Workload, is_built_in, resolve, stem

DEFAULT_STRATEGIES = ("ida", "cyclic", "banked", "hns-affinity", "hns-context")


def plan(
    workloads: Any,
    strategies: Any,
    geometry: Geometry | None,
    *,
    seed: int,
    weight: Weight,
    seeds: int = 1,
    time: bool = False,
    history: bool = False,
) -> list[Run]:
    """The arguments are those of `compare`."""
    check_weight(weight)
    seeds = integer("seeds", seeds, 1)
    geometry = Geometry() if geometry is None else geometry
    if not isinstance(geometry, Geometry):
        raise TypeError(f"geometry must be a Geometry, not {geometry!r}")
    if strategies is None:
        strategies = runnable_on(DEFAULT_STRATEGIES, geometry)
    if workloads is None or workloads is WORKLOADS:  # Its values only describe its keys.
        workloads = _default_workloads(weight)

    columns, swept_strategies = _labelled(strategies, name_of, lambda s: isinstance(s, str))
    specs, swept_workloads = _labelled(workloads, stem, is_built_in)
    for strategy in columns.values():
        _check_strategy(strategy)
    rows = {label: resolve(spec) for label, spec in specs.items()}
    repeats = {label: seeds if each.source == "synthetic" else 1 for label, each in rows.items()}
    if swept_strategies or swept_workloads or seeds > 1:
        _specs.check_runs(len(columns) * sum(repeats.values()))
    _check_times(rows, weight)
    return [
        Run(label, workload, columns, geometry, seed + n if n else seed, weight, time, history)
        for label, workload in rows.items()
        for n in range(repeats[label])
    ]


def plan_one(
    workload: Any, strategy: StrategySpec, geometry: Geometry | None, seed: int, weight: Weight
) -> Run:
    """One workload under one strategy. A sweep is an error."""
    label = stem(workload) if isinstance(workload, str | os.PathLike | TraceFile) else "the trace"
    (run,) = plan({label: workload}, {"": strategy}, geometry, seed=seed, weight=weight)
    return run


def _default_workloads(weight: Weight) -> list[str]:
    untimed = [n for n in WORKLOADS if weight == "time" and not resolve(n).may_have_times()]
    if untimed:
        message = f"left out {', '.join(untimed)}: they have no times"
        warnings.warn(message, BankAllocWarning, stacklevel=4)
    return [name for name in WORKLOADS if name not in untimed]


def _labelled(
    given: Any, name: Callable[[Any], str], is_spec: Callable[[Any], bool]
) -> tuple[dict[str, Any], bool]:
    """Items by label, with sweeps spelt out, and whether there was one."""
    if isinstance(given, Mapping):
        return dict(given), False
    listed = [given] if isinstance(given, str | os.PathLike | type | partial) else list(given)
    items: list[Any] = []
    for item in listed:
        items += [spec.label for spec in _specs.sweep(str(item))] if is_spec(item) else [item]
    return _by_name(items, name), len(items) > len(listed)


def _by_name(items: Iterable[Any], name: Callable[[Any], str]) -> dict[str, Any]:
    """Different items with one name are told apart by a number."""
    named: dict[str, Any] = {}
    for item in items:
        label, count = name(item), 1
        while named.setdefault(label, item) != item:
            count += 1
            label = f"{name(item)} ({count})"
    return named


def _check_strategy(strategy: StrategySpec) -> None:
    if isinstance(strategy, str) and _specs.name_in(strategy) == OPTIMUM:
        _specs.check_options(OPTIMUM, _specs.single(strategy).options, {})
    else:
        factory_for(strategy)


def _check_times(rows: dict[str, Workload], weight: Weight) -> None:
    for label, workload in rows.items():
        if weight == "time" and not workload.may_have_times():
            raise no_times(label)
