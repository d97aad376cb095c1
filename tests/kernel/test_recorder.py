"""Run the recorder on a real kernel, and check it against what that kernel lists.

The guest is Debian under QEMU, with soft-RoCE and no network device: `make test-recorder`.
"""

import os
import shutil
import subprocess
import sys
from collections import Counter
from math import ceil
from pathlib import Path

import pytest

from bankalloc import FormatError
from bankalloc.formats import read_listing, read_trace
from bankalloc.study import compare, explain
from tests.support import ROOT, live_at_the_end

pytestmark = pytest.mark.kernel

GUEST = Path(os.environ.get("GUEST", ROOT / "build" / "guest")).resolve()


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    """The folder in which the guest has left the files of scenarios.sh."""
    folder = tmp_path_factory.mktemp("share")
    shutil.copy(Path(__file__).with_name("scenarios.sh"), folder)
    script = subprocess.check_output([sys.executable, "-m", "bankalloc", "recorder"])
    (folder / "record.bt").write_bytes(script)
    lib, data = GUEST / "usr/lib/x86_64-linux-gnu", GUEST / "usr/share"
    command = [lib / "ld-linux-x86-64.so.2", "--library-path", lib]
    command += [GUEST / "usr/bin/qemu-system-x86_64", "-L", data / "qemu", "-L", data / "seabios"]
    command += ["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2048", "-nic", "none"]
    command += ["-display", "none", "-vga", "none", "-monitor", "none", "-serial", "stdio"]
    command += ["-kernel", GUEST / "vmlinuz", "-initrd", GUEST / "initrd.cpio", "-no-reboot"]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
    command += ["-virtfs", f"local,path={GUEST},mount_tag=root,security_model=none,readonly=on"]
    command += ["-virtfs", f"local,path={folder},mount_tag=share,security_model=none"]
    environment = os.environ | {"QEMU_MODULE_DIR": str(lib / "qemu")}
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=900, check=True)
    assert (folder / "no-rdma.events").exists(), "the guest stopped early: see its output"
    return folder


@pytest.mark.parametrize(
    ("name", "device", "at_least"),
    [
        ("churn", "rxe0", 227),
        ("namespace", "rxe0", 227),
        ("idle", "rxe0", 227),
        ("idle", "rxe1", 19),
    ],
)
def test_a_recording_ends_with_the_qps_that_the_kernel_lists(share, name, device, at_least):
    listed = read_listing(share / f"{name}.txt")[device]
    expected = [(qp.qpn, qp.type, qp.pid and (qp.pid, qp.comm)) for qp in listed]
    assert live_at_the_end(read_trace(share / f"{name}.events", device)) == expected
    assert len(expected) >= at_least


def test_under_churn_the_older_qps_count_from_the_start(share):
    (result,) = compare([share / "churn.events"], ["actual"])
    assert result.peak_live == 160 + 30 + 60
    assert sum(event.op == "destroy_qp" for event in read_trace(share / "churn.events")) > 130


@pytest.mark.parametrize(("device", "process"), [("rxe0", "db"), ("rxe1", "cache")])
def test_an_idle_host_gets_its_true_imbalance_peak_and_process(share, device, process):
    qps = [qp for qp in read_listing(share / "idle.txt")[device] if not qp.special]
    peak = max(Counter(qp.qpn % 8 for qp in qps).values())
    events = list(read_trace(share / "idle.events", device))
    (result,) = compare({"host": events}, ["actual"])
    assert (result.weight, result.peak_bank_load) == ("time", peak)
    assert result.imbalance == pytest.approx(peak / ceil(len(qps) / 8))
    assert explain(events, "actual").contexts[0].comm == process


def test_a_duration_runs_from_the_count(share):
    after = (share / "idle.events").read_text().partition(" count_qp ")[2]
    assert after.count(" tick ") >= 2


def test_without_rdma_the_recorder_ends_and_the_reader_says_what_to_install(share):
    with pytest.raises(FormatError, match=r"no count.*install.*rdma"):
        list(read_trace(share / "no-rdma.events"))
