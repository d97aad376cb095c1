"""The search: start from the built-in strategies and the sketch, then anneal on the true cost.

Every budget is a count of work and not a time, so a search repeats exactly. Each is a
constant plus a multiple of the trace's length.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice, product
from random import Random

from bankalloc._trace import Event, Lifetimes
from bankalloc.sim import Geometry, Strategy, StrategyClass
from bankalloc.sim.internal import OPTIMUM, Log, Numbering, Player, build, has_bank_pairs
from bankalloc.study._metrics import Balance
from bankalloc.study._optimum._planned import Planned
from bankalloc.study._optimum._problem import Homes, Problem
from bankalloc.study._optimum._sketch import Sketch
from bankalloc.study._weights import Weight

MOST_EVENTS = 500_000

_STARTS = ("adaptive", "paired", "hns-context", "hns-affinity")
_SKETCH_POINTS, _POINTS_A_CHANGE = 120_000, 8
_TRUE_CHANGES = 700_000  # How many changes the annealing may play in all.
_TRIES_A_GROUP = 400
_REPLAY_COST = 8  # Of a step played in full, in changes played by `Problem.cost`.

Cost = Callable[[Homes], float]


def whole_trace(events: Iterable[Event], label: str) -> list[Event]:
    kept = list(islice(events, MOST_EVENTS + 1))
    if len(kept) > MOST_EVENTS:
        raise ValueError(
            f"{label} is too long for optimum, which holds the whole trace:"
            f" the limit is {MOST_EVENTS:,} events"
        )
    return kept


def optimum_for(
    events: Sequence[Event], geometry: Geometry, weight: Weight, label: str
) -> StrategyClass:
    """A strategy that is good for these very events, and for no others."""
    if not has_bank_pairs(geometry):
        raise ValueError(
            f"{OPTIMUM} needs 8 QP banks and 4 CQ banks,"
            f" not {geometry.qp_banks} and {geometry.cq_banks}"
        )
    problem = Problem(list(map(Lifetimes().apply, events)), geometry, weight, label)
    groups, homes = problem.cq_groups, _search(problem)

    def optimum(geometry: Geometry) -> Strategy:
        return Planned(geometry, groups, homes)

    return optimum


def _search(problem: Problem) -> Homes:
    cost: Cost = problem.cost
    work = len(problem.changes)
    if not problem.never_full:  # Refusals change what is live, so only a full replay will do.
        cost, work = partial(_imbalance, problem), _REPLAY_COST * len(problem.steps)
    tries = min(_TRUE_CHANGES // (work + 20), _TRIES_A_GROUP * problem.count)
    if problem.count < 16 and 4**problem.count <= max(tries, 1):
        return min(map(list, product(range(4), repeat=problem.count)), key=cost)

    random = Random(0)
    start = min((_homes_under(problem, name) for name in _STARTS), key=cost)
    sketch = Sketch(problem, _SKETCH_POINTS + _POINTS_A_CHANGE * len(problem.changes))
    found = [sketch.improved(start, afresh, random) for afresh in (True, False)]
    return _annealed(min(start, *found, key=cost), cost, tries, random)


def _annealed(homes: Homes, cost: Cost, tries: int, random: Random) -> Homes:
    """Move a group, or swap it with one that began near it. Early on, accept small losses."""
    best, least = homes, cost(homes)
    current = least
    heat = 0.1 * least / len(homes) * min(tries / (_TRIES_A_GROUP * len(homes)), 1)
    for left in reversed(range(tries)):
        trial, group = list(homes), random.randrange(len(homes))
        other = (group + random.randint(1, 6)) % len(homes)
        if random.random() < 0.5 and homes[other] != homes[group]:
            trial[group], trial[other] = homes[other], homes[group]
        else:
            trial[group] = (homes[group] + random.randint(1, 3)) % 4
        if (each := cost(trial)) <= current + heat * left / tries * random.expovariate(1):
            homes, current = trial, each
            if current < least:
                best, least = homes, current
    return best


def _homes_under(problem: Problem, name: str) -> Homes:
    """Where a built-in strategy puts each group's first send CQ."""
    homes: dict[int, int] = {}
    for at, *_, request in _played(problem, build(name, problem.geometry)).qp_changes:
        if request is not None and request.send_cq is not None:
            homes.setdefault(problem.group_at[at], request.send_cq.bank)
    return [homes.get(group, 0) for group in range(problem.count)]


def _imbalance(problem: Problem, homes: Homes) -> float:
    balance = Balance()
    balance.see(
        _played(problem, Planned(problem.geometry, problem.cq_groups, homes)), problem.times
    )
    return float(balance.figures(problem.end)["imbalance"] or 0)


def _played(problem: Problem, strategy: Strategy) -> Log:
    return Player(Numbering(strategy, OPTIMUM, problem.geometry)).play(problem.steps)
