"""Carry out runs, here or on an executor, and give their results in order."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, as_completed
from dataclasses import replace
from functools import partial

from bankalloc.formats.internal import warn
from bankalloc.study._metrics import Result
from bankalloc.study._run import Run
from bankalloc.study._workloads import TraceFile

# Called with a workload's label, its events so far, and how many results are in.
Progress = Callable[[str, int, int], object]

_STRATEGIES_A_TASK = 8  # Each task reads its workload anew, which costs as much as two or three.

_Outcome = tuple[list[Result], list[str], int]  # The results, the warnings, and the events played.


def execute(runs: list[Run], executor: Executor | None, progress: Progress) -> list[Result]:
    tasks = runs if executor is None else [task for run in runs for task in _tasks(run)]
    done: dict[int, list[Result]] = {}
    futures: dict[Future[_Outcome], int] = {}
    told: set[str] = set()
    count = 0
    try:
        for place, task in enumerate(tasks):
            if executor is not None and task.workload.travels():
                futures[executor.submit(_work, task)] = place
        sent = set(futures.values())
        for place, task in enumerate(tasks):
            if place not in sent:
                done[place] = task.results(warn, partial(_report, progress, task.label, count))
                count += len(done[place])
        for future in as_completed(futures):
            place = futures[future]
            done[place], warnings, events = future.result()
            count += len(done[place])
            for message in warnings:
                if message not in told:
                    told.add(message)
                    warn(message)
            progress(tasks[place].label, events, count)
    finally:
        for future in futures:
            future.cancel()
    return [result for place in sorted(done) for result in done[place]]


def _report(progress: Progress, label: str, count: int, events: int) -> None:
    progress(label, events, count)


def _tasks(run: Run) -> list[Run]:
    if not run.workload.travels():
        return [run]
    if isinstance(run.workload, TraceFile):
        run = replace(run, workload=replace(run.workload, folder=os.getcwd()))
    items = list(run.strategies.items())
    starts = range(0, len(items), _STRATEGIES_A_TASK)
    return [replace(run, strategies=dict(items[at : at + _STRATEGIES_A_TASK])) for at in starts]


def _work(task: Run) -> _Outcome:
    warnings: list[str] = []
    played = [0]
    return task.results(warnings.append, played.append), warnings, played[-1]
