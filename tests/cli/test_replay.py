import json
from pathlib import Path

import pytest

from tests.study.support import Closes
from tests.support import DATA, rows_of

TRACE = """\
op,name,ctx,type,send_cq,recv_cq
open_ctx,my job lqpn 5 type GSI
create_cq,cq,my job lqpn 5 type GSI
create_qp,gsi,,GSI
create_qp,=qp\x1b,my job lqpn 5 type GSI,UD,cq,cq
create_qp,third
close_ctx,my job lqpn 5 type GSI
"""


def test_csv_has_a_row_for_each_create_with_the_drivers_result(run):
    path = DATA / "vectors" / "hns-exhaustion.csv.gz"
    flags = [
        "--num-qps",
        "128",
        "--num-cqs",
        "32",
        "--reserved-qps",
        "11",
        "--reserved-cqs",
        "3",
        "--format",
        "csv",
    ]
    header, *lines = run("replay", path, "--strategy", "hns-context", *flags).out.splitlines()
    expected = []
    for row in rows_of(path):
        if number := row["hns-context"]:
            banks = 8 if row["op"] == "create_qp" else 4
            bank = int(number) % banks if number.isdigit() else ""
            expected.append(f"{row['op']},{row['name']},{number},{bank}")
    assert (header, lines) == ("op,name,number,bank", expected)


def test_the_table_ends_with_a_summary(run):
    assert run("replay", "-", "--num-qps", 9, "--until", 5, stdin=TRACE).out.splitlines() == [
        "op           number  bank  name",
        "create_cq         0     0  cq",
        "create_qp         1     1  gsi",
        r"create_qp         8     0  =qp\x1b",
        "create_qp    ENOSPC     -  third",
        "",
        "Strategy: banked",
        "3 created, 1 refused, 0 skipped",
        "Live QPs by bank: 1 0 0 0 0 0 0 0",
        "Live CQs by bank: 1 0 0 0",
    ]


def test_csv_holds_no_formula(run):
    assert "create_qp,'=qp\\x1b,8,0\n" in run("replay", "-", "--format", "csv", stdin=TRACE).out


def test_rdma_format_lists_the_qps_live_after_n_events(run):
    out = run("replay", "-", "--format", "rdma", "--until", 4, "--details", stdin=TRACE).out
    assert out.splitlines() == [
        "link hns_0/1 lqpn 1 type GSI state RESET sq-psn 0 comm [ib_core]",
        "    drv_bank 1",
        "link hns_0/1 lqpn 8 type UD state RESET sq-psn 0 pdn 1 pid 4194305 comm my_job_lqpn_5_t",
        "    drv_bank 0 drv_send_cqn 0 drv_recv_cqn 0",
    ]
    assert run("replay", "-", "--format", "rdma-json", "--until", 0, stdin=TRACE).out == "[]\n"
    rows = json.loads(run("replay", "-", "--format", "rdma-json", stdin=TRACE).out)
    assert [(row["lqpn"], row["state"]) for row in rows] == [(1, "RESET"), (9, "RESET")]


@pytest.mark.parametrize("details", [[], ["--details"]])
@pytest.mark.parametrize("format", ["rdma", "rdma-json"])
def test_inspect_reads_the_listings_back(run, format, details):
    listing = run("replay", "-", "--format", format, "--until", 5, *details, stdin=TRACE).out
    done = run("inspect", "--format", "json", stdin=listing)
    assert done.err == ""
    assert json.loads(done.out)["devices"] == [
        {"name": "hns_0", "qpns": [1, 8, 9], "loads": [1, 1, 0, 0, 0, 0, 0, 0], "imbalance": 1.0}
    ]


@pytest.mark.parametrize("until", [[], ["--until", 1]])
def test_a_repaired_late_start_warns_once_on_standard_error(run, until):
    text = "1 destroy_qp dev=a qpn=5\n2 create_cq dev=a cqn=1 ctxn=0\n"
    done = run("replay", "-", "--repair", *until, stdin=text)
    assert done.status == 0
    assert done.err.startswith("bankalloc: warning: ")
    assert done.err.count("\n") == 1


def test_a_users_strategy_is_found_in_the_current_folder(run):
    Path("strategy_here.py").write_text(
        "from bankalloc.sim import Banked\n"
        "class Five(Banked):\n"
        "    def qp_banks(self, request): return [5]\n"
        "class Broken(Banked):\n"
        "    def qp_banks(self, request): return {}['x']\n"
    )
    done = run("replay", "-", "--strategy", "strategy_here:Five", "--format", "csv", stdin=TRACE)
    assert done.out.endswith("third,21,5\n")
    done = run("compare", "-", "--strategy", "strategy_here:Broken", stdin=TRACE)
    assert done.status == 2
    assert done.err.endswith("strategy_here.py, line 5), while replaying standard input, line 5\n")


def test_rows_have_the_fields_of_real_ones_in_their_order(run):
    def shapes(rows):
        return {(row["type"], "pid" in row): list(row) for row in rows}

    trace = "op,name,ctx,type\nopen_ctx,c\ncreate_qp,k\ncreate_qp,g,,GSI\n"
    trace += "".join(f"create_qp,{t},c,{t}\n" for t in ("RC", "UC", "UD", "XRC_SEND", "XRC_RECV"))
    ours = shapes(json.loads(run("replay", "-", "--format", "rdma-json", stdin=trace).out))
    real = shapes(json.loads((DATA / "listings" / "two-devices-qp-6.1.json").read_text()))
    assert ours.items() >= real.items()
    assert ours.keys() - real.keys() == {("XRC_INI", True), ("XRC_TGT", True)}
    assert ours["XRC_INI", True] == [key for key in real["RC", True] if not key.startswith("rq")]
    row = run("replay", "-", "--format", "rdma", stdin=trace).out.splitlines()[2]
    assert row.split()[2::2] == real["RC", True][3:]


def test_masks_reach_replay_and_inspect(run):
    flags, trace = ["--qp-bank-masks", "0x8,0x10,0x20"], "op,name\ncreate_qp,a\ncreate_qp,b\n"
    listing = run("replay", "-", *flags, "--format", "rdma", stdin=trace).out
    (device,) = json.loads(run("inspect", *flags, "--format", "json", stdin=listing).out)["devices"]
    assert (device["qpns"], device["loads"]) == ([8, 64], [1, 1, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("flags", "numbers", "unit"),
    [(["--weight", "events"], ["8", "9", "8"], "2 events"), ([], ["8", "8", "9"], "2 seconds")],
)
def test_the_wait_counts_events_or_seconds(run, flags, numbers, unit):
    trace = "op,name,time\ncreate_qp,a,-9\ndestroy_qp,a,-8\ncreate_qp,b,-6\ncreate_qp,c,-6\n"
    out = run("replay", "-", "--strategy", "ida", "--time-wait", 2, *flags, stdin=trace).out
    assert [line.split()[1] for line in out.splitlines()[1:4]] == numbers
    assert out.endswith(f"waits for {unit}. Waiting at the end: 0.\n")
    assert "no times" in run("replay", "-", "--time-wait", 2, "--weight", "time", stdin=TRACE).err


def test_a_users_allocator_is_closed(run):
    assert run("replay", "nvme", "--strategy", "tests.study.support:CLOSES").status == 0
    assert Closes.live == 0


def test_actual_shows_a_recordings_qpns_and_makes_up_no_cqns(run):
    out = run("replay", "nvme", "--strategy", "actual", "--until", 12, "--time-wait", 9).out
    assert "create_qp        17     1  qp2" in out
    assert not any(text in out for text in ("create_cq", "Live CQs", "Time-wait"))
    assert "soft-RoCE" in out
    listing = run(
        "replay", "nvme", "--strategy", "actual", "--until", 12, "--format", "rdma", "--details"
    )
    assert ("lqpn 17 " in listing.out, "cqn" in listing.out) == (True, False)


@pytest.mark.parametrize("flags", [[], ["--time-wait", 1], ["--strategy", "optimum"]])
def test_a_clock_that_misses_the_load_does_not_stop_a_replay(run, flags):
    assert "1301 created" in run("replay", DATA / "faults" / "whole-seconds.csv", *flags).out
