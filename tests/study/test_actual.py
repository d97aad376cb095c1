"""The strategy `actual`, which scores the numbers that a trace has."""

import io
import re
from collections import Counter
from dataclasses import replace
from math import ceil

import pytest
from hypothesis import given

from bankalloc import FormatError
from bankalloc.formats import read_trace
from bankalloc.sim import STRATEGIES, Device, Event, Geometry, replay
from bankalloc.study import compare, explain
from bankalloc.study._figures import draw
from bankalloc.testing import traces
from tests.support import BUNDLED, repaired

UNKNOWN = ("cq_imbalance", "peak_cq_bank_load", "send_affinity", "affinity", "probes_per_alloc")


def actual(events, geometry=None, **options):
    (result,) = compare({"w": events}, ["actual"], geometry, **options)
    return result


def created(*qpns):
    return [Event("create_qp", str(n), qpn=qpn) for n, qpn in enumerate(qpns)]


@pytest.mark.parametrize("banks", [8, 5])
@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.events")), ids=lambda path: path.name)
def test_it_agrees_with_a_count_made_from_the_recordings_text(path, banks):
    loads, now, busiest, even, peak = Counter(), None, 0, 0, 0
    for stamp, op, rest in re.findall(r"^(\d+) (\w+) dev=\S+ (.*)", path.read_text(), re.M):
        elapsed, now = max(int(stamp) - (now or int(stamp)), 0), max(int(stamp), now or 0)
        busiest += elapsed * max(loads.values(), default=0)
        even += elapsed * ceil(loads.total() / banks)
        if op.endswith("_qp") and (qpn := int(rest.split()[0][4:])) < 2**24:
            loads[qpn % banks] += 1 if op == "create_qp" else -1
            peak = max(peak, *loads.values())
    result = actual(path, Geometry(qp_banks=banks))
    assert (result.imbalance, result.peak_bank_load) == (pytest.approx(busiest / even), peak)
    assert [getattr(result, key) for key in UNKNOWN] == [None] * len(UNKNOWN)


@given(traces())
def test_a_devices_record_scores_as_its_strategy_does(trace):
    device = Device("hns-context", small := Geometry(num_qps=19), record=True)
    list(replay(trace, device))
    results = compare({"w": device.events}, {"x": "hns-context"}, small, history=True)
    results += compare({"w": device.events}, {"x": "actual"}, small, history=True, time=True)
    assert results[1] == replace(
        results[0], ns_per_event=results[1].ns_per_event, **dict.fromkeys(UNKNOWN)
    )


def test_neither_the_size_nor_the_reserved_numbers_nor_a_wait_apply():
    events = [
        *created(0, 2**24 - 1, None),
        Event("destroy_qp", "0"),
        Event("create_qp", "x", qpn=0),
    ]
    events += [Event("create_cq", str(n)) for n in range(3)]
    result = actual(events, Geometry(num_qps=9, num_cqs=1), time_wait=100)
    assert (result.peak_live, result.failures, result.reuses) == (2, 1, 1)
    assert (result.highest_qpn, result.time_wait) == (2**24 - 1, 100)


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        ("perftest", "no QP of w has one"),
        ([Event("create_qp", "g", type="gsi", qpn=1), *created(None)], "no QP of w has one"),
        ("churn:live=9999:steps=99999", "no QP of w has one"),
        ("nvme+grow", "no QP of part 1 of the mix has one"),
        (created(9, 9), "two live QPs have the same QPN, 9"),
        (created(2**24), "not 16777216"),
    ],
)
def test_missing_or_impossible_numbers_are_an_error(workload, cause):
    with pytest.raises(ValueError, match=cause):
        actual(workload)


def test_it_is_for_traces_alone():
    assert "actual" not in STRATEGIES
    with pytest.raises(ValueError, match="actual must know the whole trace"):
        Device("actual")
    with pytest.raises(ValueError, match="it has no options"):
        compare(["nvme"], ["actual:x=1"])


def test_a_csv_has_numbers_in_decimal_or_hex():
    def qpns(cells, **options):
        rows = "".join(f"create_qp,{n},{cell}\n" for n, cell in enumerate(cells))
        text = f"op,name,qpn\n{rows}destroy_qp,0,anything\n"
        return [event.qpn for event in read_trace(io.StringIO(text), **options)][:-1]

    assert qpns(["17", "0x1F", "9.0", "", "-28"]) == [17, 31, 9, None, -28]
    for cell in ("1f", "1.5", "-", "ENOSPC"):
        assert repaired(qpns, [cell], f"line 2: the qpn '{cell}'") == [None]
    with pytest.raises(FormatError, match="the qpn"):
        qpns(["0x"])


def test_an_explanation_has_no_cq_banks():
    found = explain("servers", "actual")
    assert (found.imbalance, {cq.bank for cq in found.cqs}) == (actual("servers").imbalance, {None})


def test_a_figure_shows_its_imbalance_as_a_level():
    results = compare(["servers"], ["actual", "adaptive"], history=True)
    levels = [
        line.get_ydata() for line in draw(results).axes[1].lines if line.get_linestyle() == ":"
    ]
    assert [results[0].imbalance] * 2 in map(list, levels)


def test_the_first_number_may_come_late():
    result = actual(created(*[None] * 10_001, 9), time=True)
    assert (result.peak_live, result.failures) == (1, 10_001)
