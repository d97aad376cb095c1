import sys

import pytest
from matplotlib.figure import Figure

from bankalloc.study import compare, plot
from tests.study.test_compare import WORKED


@pytest.fixture
def results():
    return compare({r"$\bad{$": WORKED, "_<b>\x1b日": []}, ["ida", "banked"], history=True)


def test_names_stay_text(results, tmp_path):
    plot(results, tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text()
    assert r">$\bad{$<" in svg
    assert r">_&lt;b&gt;\x1b日<" in svg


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
