import sys

import pytest
from matplotlib.figure import Figure

from bankalloc import BankAllocWarning
from bankalloc.sim import Geometry
from bankalloc.study import bench, compare, plot, summarize
from bankalloc.study._figures import draw, draw_sweep
from tests.study.support import WORKED


@pytest.fixture
def results():
    return compare({r"$\bad{$": WORKED, "_<b>\x1bé": []}, ["ida", "banked"], history=True)


def test_names_stay_text(results, tmp_path):
    plot(results, tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text()
    assert r">$\bad{$ (trace)<" in svg
    assert r">_&lt;b&gt;\x1bé (trace)<" in svg


def test_names_that_the_font_lacks_stay_distinct_with_a_warning(tmp_path):
    def drawn(name, file):
        plot(compare({name: WORKED}, ["ida"], history=True), tmp_path / file)
        return (tmp_path / file).read_bytes()

    with pytest.warns(BankAllocWarning, match="font cannot draw (東京|大阪)"):
        assert drawn("東京", "a.png") != drawn("大阪", "a.png")
    assert "東京" in drawn("東京", "a.svg").decode()


def test_the_suffix_chooses_the_format(results, tmp_path):
    plot(results, tmp_path / "a.PNG")
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match=r"\.png or \.svg"):
        plot(results, tmp_path / "a.jpg")


def test_an_interrupted_plot_leaves_the_old_file(results, tmp_path, monkeypatch):
    def interrupted(figure, file, **options):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Figure, "savefig", interrupted)
    (tmp_path / "a.png").write_bytes(b"good")
    with pytest.raises(KeyboardInterrupt):
        plot(results, tmp_path / "a.png")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"good"]


def test_what_is_missing_is_named(results, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="history=True"):
        plot(compare({"w": WORKED}), tmp_path / "a.png")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"pip install .bankalloc\[plot\]"):
        plot(results, tmp_path / "a.png")


def test_pdf_is_written_too(results, tmp_path):
    plot(results, tmp_path / "a.pdf")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("weight", ["events", "time"])
def test_the_strips_hold_every_load_at_its_time(weight):
    results = compare(["nvme"], ["banked", "hns-context"], history=True, weight=weight)
    strips = draw(results).axes[0]
    for mesh, result in zip(strips.collections, results, strict=True):
        assert mesh.get_array().T.tolist() == [list(loads) for _, loads in result.history]
        starts = result.history_times[:-1] or [events for events, _ in result.history]
        assert mesh.get_coordinates()[0, :-1, 0].tolist() == list(starts)
        assert mesh.norm.vmax == 19
    assert strips.get_xlabel() == {"events": "events", "time": "seconds"}[weight]
    assert f"by {weight}" in draw(results).axes[1].get_ylabel()


def test_the_tradeoff_has_a_point_a_strategy_a_curve_a_sweep_and_the_floor():
    results = compare(["perftest"], ["banked", "adaptive:slack=1,1.5,2"], history=True)
    lines = {line.get_label(): line for line in draw(results).axes[1].lines}
    points = [[result.affinity, result.imbalance] for result in results]
    assert lines["banked"].get_xydata().tolist() == points[:1]
    assert lines["adaptive:slack=..."].get_xydata().tolist() == points[1:]
    assert lines["adaptive:slack=..."].get_linestyle() == "-"
    assert set(lines["floor"].get_ydata()) == {results[0].affinity_floor}


def test_with_seeds_a_point_is_the_mean_and_other_banks_still_plot():
    results = compare(["grow:clients=3"], ["cyclic"], Geometry(qp_banks=5), seeds=2, history=True)
    (line,) = draw(results).axes[1].lines
    assert list(line.get_ydata()) == pytest.approx([sum(r.imbalance for r in results) / 2])


def test_a_sweep_has_curves_with_intervals_and_a_row_for_each_other_setting(tmp_path):
    devices = [Geometry(qp_banks=16, cq_banks=8), Geometry()]
    results = compare(["grow:clients=9"], ["ida", "adaptive"], devices, time_wait=[0, 5], seeds=3)
    panels = draw_sweep(results).axes
    assert [panel.get_title("left") for panel in panels[::3]] == [
        f"grow:clients=9 (synthetic), wait (events): {wait}" for wait in (0, 5)
    ]
    for above, below, metric in zip(
        panels, panels[3:], ["imbalance", "peak_bank_load", "affinity"], strict=False
    ):
        assert above.get_xlabel() == "QP banks / CQ banks"
        assert [tick.get_text() for tick in above.get_xticklabels()] == ["8 / 4", "16 / 8"]
        assert above.get_ylim() == below.get_ylim()
        if metric == "peak_bank_load":
            wide, hns = (max(r.peak_bank_load for r in results[n : n + 6 : 2]) for n in (1, 13))
            assert above.lines[-1].get_xydata().tolist() == [[0, hns], [1, wide]]
            continue
        wide, hns = summarize(results, metric)[1::4]
        assert above.lines[-1].get_xydata().tolist() == [[0, hns.mean], [1, wide.mean]]
        assert above.collections[-1].get_segments()[0].tolist() == [[1, wide.low], [1, wide.high]]
    plot(results, tmp_path / "a.svg")  # It needs no history.
    assert "affinity floor" in (tmp_path / "a.svg").read_text()


def test_workloads_on_different_waits_each_say_theirs():
    results = [
        r
        for n, w in enumerate(["nvme", "mpi"])
        for r in compare(w, "ida", time_wait=9 - n, history=True)
    ]
    figure = draw(results)
    assert figure.axes[0].get_title("left") == "nvme (recorded), wait (s): 9"
    assert "time-wait" not in figure.get_suptitle()


def test_one_device_gets_the_highest_peaks_and_error_bars():
    results = compare(["grow:clients=9"], ["ida", "hns-context"], seeds=4, history=True)
    _, tradeoff, peaks, _ = draw(results).axes
    highest = [max(result.peak_bank_load for result in results[n::2]) for n in (0, 1)]
    assert [bar.get_width() for bar in peaks.patches] == highest
    bars = [each.get_segments()[0].tolist() for each in tradeoff.collections]
    for x, y in zip(summarize(results, "affinity"), summarize(results), strict=True):
        assert [[x.mean, y.low], [x.mean, y.high]] in bars
        assert [[x.low, y.mean], [x.high, y.mean]] in bars
        assert y.high < tradeoff.get_ylim()[1]


def test_without_a_path_the_figure_is_returned_as_a_notebook_shows_it(results):
    figure = plot(results)
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["bench.png", "bench.svg"])
def test_a_benchmarks_figure_names_its_banks(tmp_path, name):
    figure = plot(bench(size=256, num_banks=4, live=8, time_wait=0), tmp_path / name)
    assert "256 IDs in 4 banks" in figure.texts[0].get_text()
