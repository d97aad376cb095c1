"""`--jobs`, in real processes."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

STRATEGY = """\
import os, pathlib, time
from bankalloc.sim import Banked
class Only(Banked):
    def __init__(self, geometry, bank=0):
        super().__init__(geometry)
        self.bank = bank
    def qp_banks(self, request):
        if self.bank == "stop":
            return next(iter([]))
        if self.bank == "odd":
            raise Odd("bank", 7)
        if self.bank == "hang":
            pathlib.Path(f"pid-{os.getpid()}").touch()
            time.sleep(600)
        return [self.bank]
class Odd(Exception):
    def __init__(self, what, number):
        super().__init__(f"no {what} {number}")
"""
COMMAND = [Path(sys.executable).with_name("bankalloc"), "compare", "--workload", "grow:clients=5"]


@pytest.fixture(autouse=True)
def _beside_a_strategy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(STRATEGY)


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


def test_an_error_that_cannot_be_unpickled_is_no_crash():
    alone, pooled = (
        run("--strategy", "mine:Only:bank=odd", "--seeds", "2", "--jobs", n) for n in "12"
    )
    for done in (alone, pooled):
        assert re.search(r"Odd: no bank 7 .at .*mine.py, line 11., while replaying", done.stderr)


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@contextmanager
def hanging(command=COMMAND, marks="pid-*", count=2):
    """A comparison that never ends, once `count` of its processes have left their marks."""
    with subprocess.Popen(
        [*command, "--strategy", "mine:Only:bank=hang", "--seeds", "50", "--jobs", "2"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while len(list(Path().glob(marks))) < count and process.poll() is None:
                time.sleep(0.01)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ending(process):
    """The pipe closes only once every worker has gone."""
    return process.communicate(timeout=120)[1], process.returncode


@posix_only
@pytest.mark.parametrize("send", ["killpg", "kill"])
def test_ctrl_c_stops_every_worker_quietly(send):
    with hanging() as process:
        getattr(os, send)(process.pid, signal.SIGINT)
        assert ending(process) == (b"", 130)


SLOW_START = """\
import multiprocessing, os, pathlib, sys, time
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    from bankalloc.cli import main
    main()
else:  # A worker that has not yet run the pool's initializer.
    pathlib.Path(f"starting-{os.getpid()}").touch()
    time.sleep(600)
"""


@posix_only
def test_ctrl_c_is_quiet_while_a_worker_starts():
    Path("slow.py").write_text(SLOW_START)
    with hanging([sys.executable, "slow.py", *COMMAND[1:]], "starting-*", 1) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert ending(process) == (b"", 130)


@posix_only
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
def test_the_workers_go_when_the_command_is_killed(how):
    with hanging() as process:
        process.send_signal(getattr(signal, how))
        assert ending(process)[1] == -getattr(signal, how)


@posix_only
def test_a_killed_worker_is_explained():
    with hanging() as process:
        os.kill(int(next(Path().glob("pid-*")).name[4:]), signal.SIGKILL)
        message, status = ending(process)
    assert (b"a worker process crashed or was killed" in message, status) == (True, 2)
