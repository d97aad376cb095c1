"""`--jobs`, in real processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

POLICY = """\
import os, pathlib, time
from bankalloc.sim import Banked
class Only(Banked):
    def __init__(self, geometry, bank=0):
        super().__init__(geometry)
        self.bank = bank
    def qp_banks(self, request):
        if self.bank == "stop":
            return next(iter([]))
        if self.bank == "hang":
            pathlib.Path(f"pid-{os.getpid()}").touch()
            time.sleep(600)
        return [self.bank]
"""
COMMAND = [Path(sys.executable).with_name("bankalloc"), "compare", "--workload", "grow:clients=5"]


@pytest.fixture(autouse=True)
def _beside_a_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(POLICY)


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)


def test_a_users_strategy_gives_the_same_in_a_pool():
    arguments = "--strategy", "mine:Only:bank=1,2", "--seeds", "3", "--format", "csv"
    pooled = run(*arguments, "--jobs", "2")
    assert (pooled.stdout, pooled.stderr) == (run(*arguments).stdout, "")
    assert pooled.stdout.count("mine:Only:bank=2") == 3


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_users_error_names_its_place(jobs):
    done = run("--strategy", "mine:Only:bank=stop", "--seeds", "2", "--jobs", jobs)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "raised StopIteration" in done.stderr
    assert "mine.py, line 9" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("send", ["killpg", "kill"])
def test_ctrl_c_stops_every_worker_quietly(send):
    with subprocess.Popen(
        [*COMMAND, "--strategy", "mine:Only:bank=hang", "--seeds", "50", "--jobs", "2"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(list(Path().glob("pid-*"))) < 2 and process.poll() is None:
            time.sleep(0.01)
        getattr(os, send)(process.pid, signal.SIGINT)
        # The pipe closes only once every worker has gone.
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
