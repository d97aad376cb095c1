import json

from tests.formats.support import FORMS
from tests.support import DATA

ROW = "link a/1 lqpn {} type RC state RTS pid {} comm {} \n"


def test_json_has_each_devices_qpns_loads_and_imbalance(run):
    path = DATA / "listings" / "two-devices-qp.txt"
    out = json.loads(run("inspect", path, "--qp-banks", 4, "--format", "json").out)
    assert out["version"] == 1
    assert out["devices"][1] == {
        "name": "rxe1",
        "qpns": [1, *range(17, 34)],
        "loads": [4, 5, 4, 4],
        "imbalance": 1.0,
    }


def test_the_table_shows_bars_and_who_fills_the_busiest_bank(run):
    rows = [(8, 7, "[b]\x07"), (10, 9, "db"), (12, 9, "db"), (14, 9, "db"), (9, 5, "web")]
    out = run("inspect", "--qp-banks", 2, stdin="".join(ROW.format(*row) for row in rows)).out
    assert out.splitlines()[:6] == [
        "a: 5 QPs, imbalance 1.33",
        "  bank 0  4  ################",
        "  bank 1  1  ####",
        "  Owners in the busiest bank, 0:",
        "    3  db (pid 9)",
        r"    1  [b]\x07 (pid 7)",
    ]


def test_driver_fields_are_never_echoed(run):
    for text in FORMS.values():
        for length in (len(text), len(text) - 9):
            done = run("inspect", "--qp-banks", 1, "--repair", stdin=text[:length])
            assert done.status == 0
            assert "ffff" not in done.out + done.err


def test_a_listing_with_nothing_to_balance(run):
    assert run("inspect") == (0, "The listing is empty: no QPs.\n", "")
    done = run("inspect", "--format", "json", stdin=ROW.format(1, 1, "x").replace("RC", "GSI"))
    assert json.loads(done.out)["devices"][0]["imbalance"] is None


def test_bare_qpns_have_loads_and_no_owners(run):
    done = run("inspect", DATA / "faults" / "bare-numbers.txt")
    assert done.out.splitlines()[:2] == ["QPNs: 4 QPs, imbalance 4.00", f"  bank 0  4  {'#' * 16}"]
    assert ("Owners" in done.out, done.err) == (False, "")
