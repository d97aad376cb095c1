"""Write what a table or a figure says about its runs, so that it can be read alone."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain, count

from bankalloc._core.arguments import Keywords
from bankalloc._errors import counted, plural
from bankalloc.sim._geometry import Geometry, has_hns_banks
from bankalloc.sim._specs import name_in
from bankalloc.sim._strategies import ACTUAL
from bankalloc.study._metrics import Result, Results
from bankalloc.study._settings import Weight
from bankalloc.study._summary import Conditions, conditions_of
from bankalloc.study._workloads._names import is_mix

Differences = dict[Conditions, Keywords]  # These are the settings that vary, by heading.

_BANKS = {"qp_banks": "QP bank", "cq_banks": "CQ bank"}
_NOTES = {
    "hns-limit-bank": "in this mode the hardware concentrates its resources on half the banks, and"
    " its makers report it as faster. Its imbalance here does not mean that it is slow.",
    ACTUAL: "the trace's own QPNs, to which no wait applies. A trace has no CQNs.",
}


def differences(conditions: Iterable[Conditions], units: Collection[Weight] = ()) -> Differences:
    """Return, for each of the conditions, the settings in which they differ, by their headings."""
    rows = {each: each.settings() for each in dict.fromkeys(conditions)}
    first = next(iter(rows.values()))
    firsts = {each.workload: row for each, row in rows.items()}

    def varies(name: str) -> bool:
        # A workload may have a clock or a size of device of its own, which is not a sweep.
        is_own = name in ("weight", "num_qps")
        return any(
            row[name] != (firsts[each.workload] if is_own else first)[name]
            for each, row in rows.items()
        )

    unit = "" if len(units) != 1 else " (s)" if "time" in units else " (events)"
    headings = {name: f"{noun}s" for name, noun in _BANKS.items()} | {"time_wait": f"wait{unit}"}
    names = list(filter(varies, first))
    return {each: {headings.get(n, n): row[n] for n in names} for each, row in rows.items()}


def wait_units(results: Iterable[Result]) -> set[Weight]:
    return {each.wait_unit for each in results if each.wait_unit}


def axis_settings(unlike: Differences) -> list[str]:
    """Return what a sweep's figure has on its x axis.

    That is the first setting that varies, and any that vary with it. Each value of the others gets
    a row of the figure.
    """
    rows = list(unlike.values())
    first = next(iter(rows[0]))
    steps = {row[first]: row for row in rows}
    return [name for name in rows[0] if all(row[name] == steps[row[first]][name] for row in rows)]


def _device_text(geometries: Iterable[Geometry | None]) -> str:
    """Return the banks that the devices share, and what else they share that is no default.

    >>> _device_text([Geometry(qp_bank_masks=[8], num_qps=256)])
    '2 QP banks and 4 CQ banks, num_qps 256, qp_bank_masks 0x8'
    """
    default, first, *others = (
        Conditions("", each, 0, "events").settings() for each in (Geometry(), *set(geometries))
    )
    shared = {k: v for k, v in first.items() if v is not None and all(o[k] == v for o in others)}
    counts = [counted(shared.pop(name), noun) for name, noun in _BANKS.items() if name in shared]
    banks = " and ".join(counts)
    unusual = [f"{name} {value}" for name, value in shared.items() if value != default[name]]
    return ", ".join(filter(None, [banks, *unusual]))


def wait_note(time_wait: float, units: Collection[Weight | None]) -> str:
    text = counted(time_wait, "second" if "time" in units else "event")
    if len(units) > 1:
        text += f" or, without times, {counted(time_wait, 'event')}"
    return f"Time-wait: a destroyed QP's number waits for {text}."


def setting_notes(results: Results) -> list[str]:
    """Describe the device, a lone workload's seconds, and any wait.

    What varies is left to the rows.
    """
    text = _device_text(each.geometry for each in results)
    facts = [f"The device has {text}."] if text else []
    seconds = sorted(each.seconds for each in results if each.seconds and each.weight == "time")
    if seconds and len({each.workload for each in results}) == 1:
        ends = dict.fromkeys(map(_rounded, (seconds[0], seconds[-1])))
        facts.append(f"The workload lasts {' to '.join(ends)} {plural('second', seconds[-1])}.")
    notes = [" ".join(facts)] if facts else []
    units = wait_units(results)
    if len({each.time_wait for each in results}) > 1:
        unit = ", in seconds or, without times, in events" if len(units) > 1 else ""
        notes.append(f"wait: for how long a destroyed QP's number is kept back{unit}.")
    elif units:
        notes.append(wait_note(results[0].time_wait, units))
    return notes + starting_state_notes(results)


def starting_state_notes(results: Results) -> list[str]:
    counts: dict[str, int] = {}
    for each in results:
        is_simulated = each.peak_cq_bank_load is not None  # Under `actual` that is unknown.
        if is_simulated and each.live_at_start > counts.get(each.workload, 1):
            counts[each.workload] = each.live_at_start
    return [
        f"{workload} begins with {count:,} live QPs. A simulated strategy placed them afresh, with"
        " no past, and that can change its figures."
        for workload, count in counts.items()
    ]


def _rounded(seconds: float) -> str:
    return f"{seconds:,.1f}".removesuffix(".0") if seconds >= 1 else f"{seconds:.2g}"


def strategy_notes(strategies: Iterable[str], sources: Iterable[str]) -> list[str]:
    """Return what a reader must know who sees these strategies on workloads from these sources."""
    names = set(map(name_in, strategies))
    notes = dict(_NOTES)
    if "recorded" in sources:
        notes[ACTUAL] += " The bundled recordings have soft-RoCE's cyclic QPNs, not an adapter's."
    return [f"{name}: {note}" for name, note in notes.items() if name in names]


def caveats(results: Results) -> list[str]:
    notes = strategy_notes([each.strategy for each in results], [each.source for each in results])
    if any(r.affinity_floor and r.geometry and not has_hns_banks(r.geometry) for r in results):
        notes.append("Affinity on other banks than hns's 8 and 4 matches no known hardware.")
    return notes


def with_short_names(results: Results) -> tuple[Results, list[str]]:
    """Return the results with a short name for each mix, and notes that give the real names."""
    names = dict.fromkeys(result.workload for result in results)
    mixes = list(filter(is_mix, names))
    numbered = (f"mix {n}" for n in count(1))
    aliases = chain(["mix"] if len(mixes) == 1 else [], numbered)
    short = dict(zip(mixes, (alias for alias in aliases if alias not in names), strict=False))
    renamed = [replace(each, workload=short.get(each.workload, each.workload)) for each in results]
    return renamed, [f"{alias}: {name}" for name, alias in short.items()]


def seed_count(results: Iterable[Result]) -> int:
    return len({result.seed for result in results} - {None})


def differences_of(results: Results) -> Differences:
    return differences(map(conditions_of, results), wait_units(results))
