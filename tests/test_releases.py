"""What earlier releases stored still opens, and what they measured still holds."""

import inspect
import io
import json
import pickle
import pkgutil
import subprocess
import sys
import typing
from dataclasses import asdict, replace
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby, islice, product

import pytest

from bankalloc import BankAllocator, Ida, study
from bankalloc.formats import ListedQp, read_trace
from bankalloc.sim import STRATEGIES, Device, Event, Geometry, as_strategy, replay
from tests import subclasses
from tests.sim.support import carry_on
from tests.support import BUNDLED, DATA, ROOT, still_defined

STORED = DATA / "stored"
LATEST = "geometry", "peak_cq_bank_load", "seconds", "wait_unit"
EVENTS = [
    Event("open_ctx", "c"),
    Event("create_cq", "x", "c"),
    Event("create_qp", "q", "c", "UD", "x", "x", 3, 2),
    Event("close_ctx", "c"),
]


class WithoutMovedFunctions(pickle.Unpickler):
    """Some fixtures also hold functions, which are nobody's data, in modules that are gone."""

    def find_class(self, module, name):
        is_function = name in ("main", "read_trace", "write_trace", "plot", "events")
        try:
            return super().find_class(module, name)
        except ModuleNotFoundError:
            if not is_function:
                raise


def load(name):
    return WithoutMovedFunctions(io.BytesIO((STORED / name).read_bytes())).load()


def without(values, *fields):
    """Results or summaries as a release that lacked these fields has them."""
    return [replace(each, **dict.fromkeys(fields)) for each in values]


def without_seconds(explanation):
    return replace(explanation, worst=replace(explanation.worst, seconds=None))


@pytest.fixture(params=["as stored", "stored again"])
def old(request):
    objects = load("objects-v1.pickle")
    return objects if request.param == "as stored" else pickle.loads(pickle.dumps(objects))


def test_events_and_outcomes_load_whole(old):
    assert old["events"] == EVENTS
    first = old["events"][0]
    assert (first.origin, first.time, first.pid, first.comm) == ("a.csv, line 2", None, None, None)
    opened, cq, qp, closed = old["outcomes"]
    assert (opened.created.pid, qp.number, qp.created.send_cq) == (None, 8, cq.created)
    assert closed.destroyed == (qp.created, cq.created)
    assert (old["request"].type, old["request"].max_send_sge) == ("UD", 2)
    assert old["listed"] == ListedQp(8, "RC", 1, 7, "x")


def test_geometries_and_results_load_whole(old):
    assert old["geometry"] == Geometry(100, 50, 3, 1, 5, 2)
    assert asdict(old["geometry"])["qp_bank_masks"] is None
    new = study.compare({"w": EVENTS}, ["ida", "banked"], history=True)
    assert old["results"] == without(new, "affinity_floor", "peak_bank_load", *LATEST)
    assert replace(old["results"][0], failures=1).affinity_floor is None
    assert study.summarize(old["results"])[0].mean == 1


def test_a_device_keeps_its_handles_hooks_and_idle_contexts(old):
    device, ctx, cq, qp, idle = old["handles"]
    assert repr(device) == "<Device mine: paired, 2 QPs, 1 CQs>"
    assert device.create_qp(idle).qpn == 9
    assert (device.hooks.qps, device.open_context().id) == (3, 2)
    assert device.close_context(ctx) == [qp, cq]


@pytest.mark.parametrize(
    ("key", "cls", "strategy"),
    [
        ("strategy subclass", Device, subclasses.Counted),
        ("own strategy", Device, subclasses.FromNothing),
        ("device subclass", subclasses.Logged, "hns-context"),
    ],
)
def test_a_users_subclasses_go_on_identically(old, key, cls, strategy):
    fresh = cls(strategy, Geometry(256, 64))
    list(replay(islice(read_trace(DATA / "vectors" / "hns-wraparound.csv.gz"), 60), fresh))
    assert type(old[key]) is cls
    assert carry_on(old[key]) == carry_on(fresh)
    assert getattr(old[key].strategy, "asked", 0) == getattr(fresh.strategy, "asked", 0)
    assert len(getattr(old[key], "log", [])) == len(getattr(fresh, "log", []))


def test_classes_functions_and_bare_strategies_are_found(old):
    assert old["classes"].items() <= STRATEGIES.items()
    assert old["functions"][:2] == [replay, study.compare]
    assert {each.alloc_cqn(None) for each in old["strategies"].values()} == {0}


def test_a_reference_allocator_goes_on():
    model = pickle.loads((STORED / "reference-v1.pickle").read_bytes())
    assert (len(model), model.loads[:2], model.alloc()) == (9, (2, 3), 24)


def test_a_replay_calls_a_subclasss_methods():
    device = subclasses.Logged()
    list(replay(read_trace(BUNDLED / "mpi.events"), device))
    assert len(device.log) == 18


def test_version_2_objects_load():
    stored = pickle.loads((STORED / "objects-v2.pickle").read_bytes())
    events = list(read_trace(STORED / "trace-v1-timed.csv"))
    assert [asdict(o.event) for o in stored["outcomes"]] == [
        asdict(event) | {"origin": ""} for event in events
    ]
    assert stored["outcomes"][0].created.comm == "job"
    assert stored["geometry"] == Geometry(qp_bank_masks=[8])
    assert stored["results"][0].history_times == (0.5, 2.5, 2.5)
    assert stored["summaries"] == [
        replace(each, weight="events") for each in study.summarize(stored["results"])
    ]
    assert stored["explanation"] == without_seconds(study.explain(events, weight="events"))


def state_of(device):
    views = {name: list(getattr(device, name)) for name in ("qps", "cqs", "contexts")}
    loads = {name: list(getattr(device, name)) for name in ("qp_loads", "cq_loads")}
    waiting = list(map(list, device.waiting.items()))
    return {
        "repr": repr(device),
        **views,
        **loads,
        "waiting": waiting,
        "events": len(device.events),
    }


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(STORED.glob("*.pickle")), ids=lambda path: path.name)
def test_each_pickle_opens_in_a_process_that_has_imported_nothing(path):
    code = f"import pickle, sys\n{inspect.getsource(WithoutMovedFunctions)}"
    code += "WithoutMovedFunctions(sys.stdin.buffer).load()"
    subprocess.run([sys.executable, "-c", code], input=path.read_bytes(), cwd=ROOT, check=True)


def test_find_spec_takes_every_module_of_ours():
    for name in [name for name in sys.modules if name.startswith("bankalloc.")]:
        assert find_spec(name).name == name


def test_new_pickles_call_no_migration():
    device = Device("adaptive")
    kept = device, list(replay(EVENTS[:3], device)), study.compare({"w": EVENTS}, ["ida"])
    assert b"_stored" not in pickle.dumps(kept)


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5, 6, 7])
def test_every_public_class_is_found_where_a_release_had_it(version):
    stored = load(f"names-v{version}.pickle")
    stored = {name: each for name, each in stored.items() if each is not None}
    assert len(stored) > 30
    assert stored == {name: pkgutil.resolve_name(name) for name in stored}


@pytest.fixture(params=["as stored", "stored again"])
def subclassed(request):
    objects = pickle.loads((STORED / "subclasses-v2.pickle").read_bytes())
    return objects if request.param == "as stored" else pickle.loads(pickle.dumps(objects))


def test_subclasses_from_version_2_go_on_identically(subclassed):
    devices = [(each, Device, subclasses.PLAIN[name]) for name, each in subclassed["plain"].items()]
    devices.append((subclassed["device subclass"], subclasses.Logged, "adaptive:slack=1.5"))
    for stored, cls, strategy in devices:
        fresh = cls(strategy, Geometry(256, 64))
        list(replay(islice(read_trace(DATA / "vectors" / "hns-wraparound.csv.gz"), 60), fresh))
        assert (type(stored), type(stored.strategy)) == (cls, type(fresh.strategy))
        assert carry_on(stored) == carry_on(fresh)


def test_other_objects_from_version_2_load_whole(subclassed):
    for stored in subclassed["models"]:
        fresh = type(stored)(64, reserved=3, reuse="cyclic", bank_masks=stored.bank_masks)
        ids = [fresh.alloc() for _ in range(12)]
        fresh.free(ids[2]), fresh.free(ids[7]), fresh.claim(50)
        assert (list(stored), stored.available) == (list(fresh), 50)
        assert [stored.alloc() for _ in range(50)] == [fresh.alloc() for _ in range(50)]
    assert (subclassed["event"].tag, subclassed["event"].time) == ("mine", 1.5)
    assert subclassed["listed"] == ListedQp(8, "RC", 1, 7, "x")
    assert Device(subclassed["partial"]).create_qp().qpn == 8
    allocator, free = subclassed["method"]
    assert allocator.snapshot() == json.loads((STORED / "allocator-v2.json").read_text())
    free(min(allocator))
    assert len(allocator) == 1


@pytest.fixture(params=["as stored", "stored again"])
def third(request):
    objects = pickle.loads((STORED / "objects-v3.pickle").read_bytes())
    return objects if request.param == "as stored" else pickle.loads(pickle.dumps(objects))


def test_devices_from_version_3_keep_their_waiting_numbers(third):
    factory = as_strategy(subclasses.lowest_first)
    devices = [(third["factory device"], factory)]
    devices += [(each, name) for name, each in third["built in"].items()]
    devices += [(each, subclasses.PLAIN[name]) for name, each in third["plain"].items()]
    for stored, strategy in devices:
        fresh = Device(strategy, Geometry(256, 64), time_wait=5)
        list(replay(islice(read_trace(DATA / "vectors" / "hns-wraparound.csv.gz"), 60), fresh))
        assert stored.waiting == fresh.waiting != {}
        for device in (stored, fresh):
            device.create_qp(qpn=250)
        assert state_of(stored) | {"repr": ""} == state_of(fresh) | {"repr": ""}
        assert carry_on(stored) == carry_on(fresh)
        stored.advance(5), fresh.advance(5)
        assert carry_on(stored) == carry_on(fresh)
    assert third["factory class"] == factory
    assert Device(third["factory class"]).create_qp().qpn == 8


def test_other_objects_from_version_3_load_whole(third):
    for stored in third["models"]:
        fresh = type(stored)(64, reserved=3, reuse="cyclic", bank_masks=stored.bank_masks)
        ids = [fresh.alloc() for _ in range(12)]
        fresh.free(ids[2]), fresh.retire(ids[7]), fresh.claim(50)
        assert (list(stored), stored.retired) == (list(fresh), 1)
        assert [stored.alloc() for _ in range(49)] == [fresh.alloc() for _ in range(49)]
    assert third["geometry"] == Geometry()
    results = study.compare(["servers"], ["ida", "banked"], weight="time", time_wait=2)
    changed = "affinity", "send_affinity"
    assert {each.wait_unit for each in third["results"]} == {"time"}
    assert without(third["results"], *changed, "wait_unit") == without(
        results, "peak_bank_load", *changed, *LATEST
    )
    assert third["summaries"] == [
        replace(each, time_wait=0, weight="events") for each in study.summarize(third["results"])
    ]
    shares = {key: getattr(third["explanation"], key) for key in ("contexts", "cqs")}
    new = without_seconds(study.explain("nvme", weight="events", time_wait=5))
    assert third["explanation"] == replace(new, **shares)  # Tied banks now share a sample.
    assert [sum(row.share for row in rows) for rows in shares.values()] == pytest.approx([1, 1])
    for stored, new in zip(
        third["bench"], study.bench(size=1024, live=64, time_wait=10), strict=True
    ):
        assert stored == replace(
            new, ns_per_pair=stored.ns_per_pair, bytes_per_id=stored.bytes_per_id
        )


def released_figures():
    """The stored rows in groups, each of which is one call of `compare`."""

    def call(row):
        figures = row["figures"]
        planned = figures["strategy"] == "optimum"
        options = {key: figures[key] for key in ("weight", "time_wait") if key in figures}
        return row["geometry"], {"weight": "events", "seed": row["seed"]} | options, planned

    for version in (1, 2, 3, 4, 5, 6):
        rows = map(json.loads, (STORED / f"figures-v{version}.jsonl").read_text().splitlines())
        for (geometry, options, _), group in groupby(rows, key=call):
            figures = [row["figures"] for row in group]
            marks = [pytest.mark.slow] if version < 6 else []  # The latest cover the same code.
            yield pytest.param(version, geometry, options, figures, marks=marks)


@pytest.mark.parametrize(("version", "geometry", "options", "figures"), list(released_figures()))
def test_every_released_figure_holds(version, geometry, options, figures):
    uneven = geometry.get("reserved_qps", 8) % geometry.get("qp_banks", 1)
    uneven = uneven or "qp_bank_masks" in geometry
    if version < 5 and uneven:  # Reserved IDs were load then, which steered all other strategies.
        figures = [row for row in figures if row["strategy"] in ("ida", "cyclic")]
        assert figures
    workloads, strategies = ([row[key] for row in figures] for key in ("workload", "strategy"))
    results = study.compare(workloads, strategies, Geometry(**geometry), **options)
    if version < 6:
        figures = map(still_defined, figures)
    for result, then in zip(results, figures, strict=True):
        if (result.workload, result.weight) == ("storage+mpi", "events"):
            del then["cq_imbalance"]  # Its first two CQs are its starting state, and one sample.
        assert {key: getattr(result, key) for key in then} == then


@pytest.mark.parametrize("package", ["", ".sim", ".formats", ".study", ".testing"])
def test_each_class_in_a_public_signature_is_public(package):
    packages = ["bankalloc", "bankalloc.sim", "bankalloc.formats", "bankalloc.study"]
    public = [getattr(m, name) for m in map(import_module, packages) for name in m.__all__]

    def classes_in(hint):
        if isinstance(hint, type) and hint.__module__.startswith("bankalloc"):
            yield hint
        for part in hint if isinstance(hint, list) else typing.get_args(hint):
            yield from classes_in(part)

    module = import_module(f"bankalloc{package}")
    for each in filter(callable, (getattr(module, name) for name in module.__all__)):
        methods = vars(each).items() if isinstance(each, type) else ()
        for function in [each, *(m for n, m in methods if n[0] != "_" or n == "__init__")]:
            for hint in getattr(function, "__annotations__", {}).values():
                assert all(cls in public for cls in classes_in(hint)), (each, hint)


def test_a_device_of_version_4_keeps_its_ratio_of_banks():
    stored = pickle.loads((STORED / "devices-v4.pickle").read_bytes())
    assert {name: carry_on(device) for name, device in stored.items()} == {  # As 3d92fb8 goes on.
        "hns-affinity": [1, 52, 38, 39, 68, 53, 6, 24, 10, 11, 40, 25, 7, 29, 14, 15, 28, 45],
        "hns-context": [
            4,
            160,
            176,
            130,
            192,
            161,
            20,
            146,
            131,
            208,
            177,
            162,
            2,
            8,
            9,
            10,
            11,
            24,
        ],
        "paired": [3, 44, 29, 30, 31, 60, 6, 136, 152, 105, 58, 59, 8, 48, 34, 35, 64, 33],
        "adaptive": [1, 52, 53, 54, 55, 68, 7, 29, 14, 15, 28, 45, 4, 144, 160, 113, 66, 67],
    }


@pytest.fixture(params=product([4, 5, 6, 7], ["as stored", "stored again"]), ids=str)
def release(request):
    """A version's objects, with the values that its commit read from them as "then"."""
    version, how = request.param
    objects = pickle.loads((STORED / f"objects-v{version}.pickle").read_bytes())
    objects = objects if how == "as stored" else pickle.loads(pickle.dumps(objects))
    then = json.loads((STORED / f"objects-v{version}.json").read_text())
    return objects | {"version": version, "then": then}


def test_stored_devices_go_on_as_they_did_then(release):
    expected = release["then"]["devices"]
    assert release["devices"].keys() == expected.keys()
    for name, device in release["devices"].items():
        found = state_of(device) | {"then": carry_on(device)}
        device.advance(5)
        assert found | {"after the wait": carry_on(device)} == expected[name], name


def test_stored_values_keep_every_field(release):
    for key in ("events", "geometries", "results", "summaries", "bench", "explanation"):
        found = json.loads(json.dumps(release[key], default=asdict))
        then = release["then"][key]
        pairs = [(found, then)] if key == "explanation" else zip(found, then, strict=True)
        for values, expected in pairs:
            if key == "explanation" and release["version"] < 7:
                assert values["worst"].pop("seconds") is None
            zeros = "live_at_start", "failures", "qpn_pinned"
            later = {name: 0 if name in zeros else None for name in values}
            if key == "results" and values["time_wait"]:
                later["wait_unit"] = values["weight"]
            assert values == later | expected
    assert [each.event for each in release["outcomes"]] == release["events"]
    assert (release["tagged"].tag, release["tagged"].time) == ("mine", 1.5)
    assert {each.alloc_cqn(None) for each in release["strategies"].values()} == {0}
    assert type(release["geometries"][0].qp_banks) is int


def test_a_stored_subclass_of_event_with_slots_keeps_its_fields():
    event = load("objects-v6.pickle")["tagged with slots"]
    expected = subclasses.TaggedWithSlots("create_qp", "q", tag="mine", time=1.5, qpn=9)
    assert asdict(event) == asdict(pickle.loads(pickle.dumps(event))) == asdict(expected)


def test_stored_allocators_and_snapshots_go_on_as_they_did_then(release):
    snapshots = release["then"]["snapshots"]
    restored = {name: BankAllocator.restore(snapshots[name]) for name in ("cyclic", "masks")}
    for name, allocator in [*release["allocators"].items(), *restored.items()]:
        assert [allocator.alloc() for _ in range(40)] == release["then"]["allocators"][name]
    assert list(release["ida"]) == list(Ida.restore(snapshots["ida"])) == [0, 100]


def test_a_stored_record_is_the_same_in_its_trace_and_its_pickle(release):
    has_qpns = release["version"] >= 5
    name = {4: "v1-record", 5: "v1-qpn", 6: "v3-record", 7: "v4-record"}[release["version"]]
    trace = STORED / f"trace-{name}.csv.gz"
    events = [replace(each, origin="") for each in read_trace(trace)]
    qpns = {event.qpn for event in events}
    assert any(qpns) if has_qpns else qpns == {None}
    assert any(event.qpn_pinned for event in events) == (release["version"] >= 7)
    assert list(map(asdict, events)) == list(map(asdict, release["devices"]["adaptive"].events))


def test_every_field_of_a_result_and_a_summary_takes_part_in_equality():
    (result,) = study.compare({"w": EVENTS}, ["ida"])
    for value in (result, *study.summarize([result])):
        for name in asdict(value):
            assert replace(value, **{name: -99}) != value, name


def test_a_stored_record_keeps_its_refusals():
    device = pickle.loads((STORED / "record-v5.pickle").read_bytes())
    events = [replace(each, origin="") for each in read_trace(STORED / "trace-v2-refused.csv")]
    assert list(map(asdict, device.events[:13])) == list(map(asdict, events))
    assert (device.now, dict(device.waiting)) == (9, {17: 10})
    (result,) = study.compare({"w": events}, ["hns-context"], device.geometry, time_wait=5)
    assert (result.failures, result.peak_live) == (3, 4)


def test_a_stored_record_keeps_its_rollback_and_its_end():
    stored = load("record-v6.pickle")
    events = [replace(each, origin="") for each in read_trace(STORED / "trace-v3-tick.csv")]
    assert list(map(asdict, stored["events"])) == list(map(asdict, events))
    (then,) = stored["results"]
    assert (then.seconds, then.wait_unit, then.reuses) == (7, "time", 1)
    (now,) = study.compare({"w": events}, ["hns-context"], then.geometry, time_wait=5)
    no_reuse = {"reuses": 0, "min_reuse_distance": None, "min_reuse_seconds": None}
    assert now == replace(then, live_at_start=1, **no_reuse)  # That one was of a rollback.
