"""One workload, on one seed, under some strategies: the unit of work of a comparison."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import perf_counter_ns

from bankalloc._trace import Event, Lifetimes
from bankalloc.formats.internal import Warn
from bankalloc.sim import Geometry, StrategyClass
from bankalloc.sim.internal import OPTIMUM, Numbering, Player, build, name_of
from bankalloc.study._history import History
from bankalloc.study._metrics import Figures, Observer, Result, observers_for
from bankalloc.study._optimum import optimum_for, whole_trace
from bankalloc.study._weights import Clock, Weight, no_times
from bankalloc.study._workloads import Workload

StrategySpec = str | StrategyClass

_BATCH = 256  # Steps. A larger batch and its logs no longer fit the processor's cache.


@dataclass(frozen=True)
class Run:
    label: str
    workload: Workload
    strategies: dict[str, StrategySpec]
    geometry: Geometry
    seed: int
    weight: Weight
    time: bool = False
    history: bool = False

    def results(self, warn: Warn, progress: Callable[[int], object]) -> list[Result]:
        seed = self.seed if self.workload.source == "synthetic" else None
        return [
            Result(
                self.label,
                label,
                source=self.workload.source,
                seed=seed,
                weight=self.weight,
                **each,
            )
            for label, each in self.measure(self._observers, warn, progress).items()
        ]

    def measure(
        self,
        observers: Callable[[Numbering], list[Observer]],
        warn: Warn,
        progress: Callable[[int], object],
    ) -> dict[str, Figures]:
        """Read and check the events once, and give each batch to every strategy in turn."""
        device = self.workload.device(self.geometry)
        events, strategies = self.prepared(warn)
        steps = map(Lifetimes().apply, events)

        def players() -> dict[str, Player]:
            return {
                label: Player(Numbering(build(spec, device), name_of(spec), device))
                for label, spec in strategies.items()
            }

        measured, timed = players(), players() if self.time else {}
        watching = {label: observers(player.numbering) for label, player in measured.items()}
        clock, spent, done = Clock(), dict.fromkeys(timed, 0), 0
        while batch := list(islice(steps, _BATCH)):
            times = clock.advance(batch) if self.weight == "time" else None
            for label, player in measured.items():
                log = player.play(batch)
                for observer in watching[label]:
                    observer.see(log, times)
            for label, player in timed.items():
                start = perf_counter_ns()
                player.play(batch)
                spent[label] += perf_counter_ns() - start
            done += len(batch)
            progress(done)
        if self.weight == "time" and clock.first is None:
            raise no_times(self.label)
        return {
            label: {"history": (), "ns_per_event": spent[label] / done if timed and done else None}
            | {key: each for o in watching[label] for key, each in o.figures(clock.elapsed).items()}
            for label in measured
        }

    def prepared(self, warn: Warn) -> tuple[Iterator[Event], dict[str, StrategySpec]]:
        """The events, and the strategies with `optimum` worked out for them."""
        events = self.workload.events(self.geometry, self.seed, warn)
        if OPTIMUM not in self.strategies.values():
            return events, self.strategies
        kept = whole_trace(events, self.label)
        best = optimum_for(kept, self.workload.device(self.geometry), self.weight, self.label)
        return iter(kept), {k: best if s == OPTIMUM else s for k, s in self.strategies.items()}

    def _observers(self, numbering: Numbering) -> list[Observer]:
        history = [History(numbering.geometry.qp_banks)] if self.history else []
        return [*observers_for(numbering), *history]
