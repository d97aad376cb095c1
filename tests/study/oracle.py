"""The metrics as the manual defines them, worked out slowly from a `Device`."""

from collections import Counter
from dataclasses import replace
from math import ceil

from hypothesis import strategies as st

from bankalloc.sim import Device, Qp, replay
from bankalloc.testing import traces


@st.composite
def timed_traces(draw):
    """Times that are sometimes missing, and sometimes step back."""
    events = draw(traces(60))
    times = [draw(st.none() | st.integers(3 * n - 4, 3 * n + 4)) for n in range(len(events))]
    return [replace(event, time=time) for event, time in zip(events, times, strict=True)]


def samples(events, strategy, geometry, weight):
    """For each change of the live QPs: the events played, the QPs, the loads and the weight."""
    known = [event.time for event in events if event.time is not None]
    weight = weight or ("time" if known and max(known) > known[0] else "events")
    starting = 0
    if known and max(known) > known[0]:
        is_later = [event.time is not None and event.time > known[0] for event in events]
        is_end = [event.op.startswith(("destroy", "close")) for event in events]
        starting = list(map(max, is_later, is_end)).index(True)
    device, found, now = Device(strategy, geometry), [], known[0] if known else 0
    for played, outcome in enumerate(replay(events, device), 1):
        now = max(now, now if outcome.event.time is None else outcome.event.time)
        if any(isinstance(q, Qp) and not q.special for q in (outcome.created, *outcome.destroyed)):
            qps = [qp for qp in device.qps.values() if not qp.special]
            if played <= starting:
                found.clear()
            found.append((played, qps, device.qp_loads, now))
    ends = [*(sample[3] for sample in found[1:]), now]
    return [
        (played, qps, loads, end - start if weight == "time" else 1)
        for (played, qps, loads, start), end in zip(found, ends, strict=False)
    ]


def over_even_share(found, busiest):
    whole = sum(weight * ceil(len(qps) / len(loads)) for _, qps, loads, weight in found)
    part = sum(weight * busiest(qps, loads) for _, qps, loads, weight in found)
    return part / whole if whole else None


def floor(qps, loads, k):
    on_cq = Counter(qp.send_cq for qp in qps if qp.send_cq)
    return max(ceil(len(qps) / len(loads)), ceil(max(on_cq.values(), default=0) / k))


def affinity(found, cqs, k):
    part = whole = 0
    for _, qps, _, weight in found:
        for qp in filter(lambda qp: qp.send_cq, qps):
            banks = {cq.bank for name in cqs if (cq := getattr(qp, name))}
            part, whole = part + weight * (banks == {qp.bank // k}), whole + weight
    return part / whole if whole else None


def clock_misses_the_load(events):
    found = samples(events, "ida", None, None)
    peak = max((len(qps) for _, qps, _, _ in found), default=0)
    lasting = max((len(qps) for _, qps, _, weight in found if weight), default=0)
    return peak > max(8, 2 * lasting)
