import shlex
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import pytest

from bankalloc import ENGINE
from tests.support import DATA


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "nothing.csv"], "nothing.csv: No such file"),
        (["replay", "."], "Is a directory"),
        (["compare", "--workload", "x"], "unknown workload 'x': use one of mixed"),
        (["compare", "--strategy", "x"], "unknown strategy 'x': use one of ida"),
        (["compare", "--strategy", "no_module:X"], "No module named 'no_module'"),
        (["compare", "--strategy", "json:X"], "json has no X"),
        (["compare", "--strategy", "a/b.py:X"], "module:Name"),
        (["compare", "--strategy", "paired", "--qp-banks", "8,6"], "multiple of the number of CQ"),
        (["compare", "--qp-banks", "8,6", "--baseline", "hns-context"], "one of the strategies"),
        (["compare", "--qp-banks", "8,,16"], "--qp-banks must be whole numbers"),
        (["compare", "--cq-banks", "4,0"], "cq_banks must be from 1"),
        (["compare", "--time-wait", "1,000"], "write 4096, not 4,096"),
        (["compare", "--time-wait", "0,-1"], "time_wait must be finite"),
        (["compare", "--time-wait", ",".join(map(str, range(200)))], "a sweep of 15,000 runs"),
        (["explain", "nvme", "--qp-banks", "8,16"], "Invalid value for '--qp-banks'"),
        (["compare", "--reserved-qps", "1"], "reserved_qps must be from 2"),
        (["compare", "--plot", "no/a.png"], "no such folder"),
        (["compare", "--device", "a"], "no TRACE"),
        (["compare", "--format", "xml"], "xml"),
        (["compare", "bad.csv"], "bad.csv, line 2: unknown QP '\\x1b[2Jq'"),
        (["replay", "bad.csv", "--details"], "--details goes with"),
        (["replay", DATA / "recordings" / "two-devices.events"], "rxe0, rxe1"),
        (["inspect", DATA / "listings" / "two-devices-cq.txt"], "not the hardware"),
        (["inspect", "--qp-banks", "0"], "--qp-banks must be from 1"),
        (
            ["inspect", "--qp-banks", "8", "--qp-bank-masks", "8"],
            "gives 2 banks, but --qp-banks is 8",
        ),
        (["replay", "nvme", "--cq-bank-masks", "x"], "numbers such as 0x8"),
        (["replay", "nvme", "--strategy", "adaptive:slack=1,2"], "one is wanted"),
        (["compare", "--baseline", "paired"], "must be one of the strategies"),
        (["explain", "perftest", "--weight", "time"], "cannot weigh perftest by time"),
    ],
)
def test_bad_input_exits_2_with_the_cause(run, arguments, cause):
    Path("bad.csv").write_text("op,name\ndestroy_qp,\x1b[2Jq\n")
    done = run(*arguments)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_recorder_prints_the_script(run):
    script = run("recorder").out
    assert "sudo chrt -f 10 bpftrace --unsafe record.bt 300" in script.partition("\nBEGIN")[0]
    assert (script.count("system("), script.count("# rdma-events v2")) == (1, 1)
    assert "rdma_restrack_commit_del" in script


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("status", [141, 130], ids=["closed pipe", "Ctrl-C"])
def test_being_stopped_is_quiet(tmp_path, status):
    (tmp_path / "long.csv").write_text("op,name\n" + "create_qp,q\ndestroy_qp,q\n" * 50_000)
    with subprocess.Popen(
        [sys.executable, "-m", "bankalloc", "replay", tmp_path / "long.csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        if status == 141:
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def in_shell(command):
    line = f"{shlex.quote(sys.executable)} -m bankalloc {command}"
    return subprocess.run(line, shell=True, capture_output=True, text=True, check=False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_closed_streams_give_one_line_or_do_no_harm():
    late = shlex.quote(str(DATA / "recordings" / "late-start.events"))
    for command, cause in (
        ("recorder >&-", "output is closed"),
        ("inspect <&-", "input is closed"),
    ):
        done = in_shell(command)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert cause in done.stderr
    for redirection in ("2>&-", "2</dev/null"):
        done = in_shell(f"compare {late} --repair {redirection}")
        assert (done.returncode, done.stdout[:7]) == (0, "Balance")


def test_out_of_memory_says_what_to_try(run, monkeypatch):
    monkeypatch.setattr("bankalloc.cli._compare.execute", Mock(side_effect=MemoryError))
    assert "error: out of memory: try" in run("compare").err


def test_version_and_completion(run):
    assert run("--version").out == f"bankalloc {version('bankalloc')}\nengine: {ENGINE}\n"
    assert "--install-completion" in run("--help").out
