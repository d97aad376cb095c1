"""These are sample files, and helpers that read them."""

import io
import json
import sys
import textwrap
from importlib import import_module

from bankalloc.formats import read_listing, read_trace
from bankalloc.sim import Event
from tests.support import DATA

FAULTS = DATA / "faults"
zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

LISTINGS = DATA / "listings"

LISTING = (
    "link hns_0/1 lqpn 1 type GSI state RTS sq-psn 0 comm [ib_core] \n"
    "link hns_0/1 lqpn 14 rqpn 15 type RC state RTS sq-psn 7 pdn 2 pid 1523 comm ib_send_bw \n"
    "link hns_0/1 lqpn 122 type UD state RTS sq-psn 0 pdn 3 pid 77 comm ud \n"
)
QPS = [(1, "GSI", None, "ib_core"), (14, "RC", 1523, "ib_send_bw"), (122, "UD", 77, "ud")]
ROWS = [
    {"ifindex": 4, "ifname": "hns_0", "port": 1, "lqpn": qpn, "type": type, "state": "RTS"}
    | ({"pid": pid} if pid else {})
    | {"comm": comm}
    for qpn, type, pid, comm in QPS
]
PRETTY = json.dumps(ROWS, indent=4)
DRIVER_FIELDS = "drv_sqid 9 drv_idx 0 drv_wr_id 0xffff8881 drv_idx 1 type 7 lqpn 9"
OTHER_LISTINGS = {
    "CQ listing.*not the hardware": (LISTINGS / "two-devices-cq.txt").read_text(),
    "summary": (LISTINGS / "two-devices-summary.txt").read_text(),
    "SRQ": "dev hns_0 srqn 0 type BASIC lqpn 17-24 pdn 1 pid 9 comm srq \n",
    "an SRQ": '[{"ifname":"hns_0","srqn":0,"type":"BASIC","lqpn":"17","pid":9,"comm":"srq"}]\n',
    "cm_id": "link hns_0/1 lqpn 17 qp-type RC state CONNECT ps TCP cm-idn 1 comm [nvme_rdma] \n",
    "a cm_id": '[{"ifname":"hns_0","port":1,"lqpn":17,"qp-type":"RC","cm-idn":1}]\n',
    "context": "dev hns_0 ctxn 0 pid 9 comm rping \n",
    "a CQ": '[{"ifindex":4,"ifname":"hns_0","cqn":0,"cqe":1023,"ctxn":2,"comm":"x"}]\n',
    "raw": '[{"ifindex":4,"ifname":"hns_0","port":1,"data":[2,0,0,0,255,1]}]\n',
    "a raw": "link hns_0/1 2 0 0 0 255 1 0 0 0 0 18 0\n",
    "an error message": "$ rdma res show qp\nFailed to open NETLINK_RDMA socket\n",
}
FORMS = {
    "text": LISTING,
    "no port": LISTING.replace("/1 ", "/- "),
    "the 2020 bug": LISTING.replace("/1 ", "/"),
    "pid 0 for the kernel": LISTING.replace("comm [", "pid 0 comm ["),
    "wrapped owners": LISTING.replace("ib_", "ib\n_").replace("comm ud", "comm u\nd"),
    "commands": f'$ rdma r s qp | grep "link hns_0/1 lqpn 8 type RC"\n{LISTING}',
    "no trailing spaces": LISTING.replace(" \n", "\n"),
    "driver lines": LISTING.replace(" \n", f" \n    {DRIVER_FIELDS}\n    {DRIVER_FIELDS}\n"),
    "driver fields in line": LISTING.replace(" \n", f" {DRIVER_FIELDS}\n"),
    "one line": LISTING.replace(" \n", f" \\    {DRIVER_FIELDS}\n"),
    "prompts": (
        f"[root@h ~]# rdma -dd res show qp link hns_0/1 lqpn 8 type RC\n{LISTING}[root@h ~]# "
    ),
    "mail": "On Monday, a link broke:\n" + textwrap.indent(LISTING, "> > ") + "Thanks\n",
    "reflowed": textwrap.fill("$ rdma res show qp\n" + LISTING, 72) + "\n",
    "colours": LISTING.replace("lqpn", "\x1b[01;31m\x1b[Klqpn\x1b[m\x1b[K"),
    "beside others": "".join(OTHER_LISTINGS.values()) + LISTING + "".join(OTHER_LISTINGS.values()),
    "JSON": json.dumps(ROWS, separators=(",", ":")),
    "pretty JSON in a mail": textwrap.indent(PRETTY, "> "),
    "sorted JSON": json.dumps(ROWS, sort_keys=True),
    "JSON lines": "\n".join(map(json.dumps, ROWS)),
    "fields outside the braces": PRETTY.replace("},", '},\n"drv_sq_wqe_cnt": 128\n},'),
    "fields in their own braces": PRETTY.replace("},", '},{\n"drv_state": 1, "type": "X"\n},'),
    "a brace that ends the list": PRETTY.removesuffix("\n]") + ',\n"drv_a": 1,\n"drv_b": 0\n}\n',
    "no opening braces": PRETTY.replace(",\n    {", ","),
}


def listed(text, **options):
    return read_listing(io.BytesIO(text.encode()), **options)


def brief(listing):
    assert list(listing) == ["hns_0"]
    return [(qp.qpn, qp.type, qp.pid, qp.comm) for qp in listing["hns_0"]]


def qpns(source, **options):
    found = read_listing(io.StringIO(source) if isinstance(source, str) else source, **options)
    return [qp.qpn for qps in found.values() for qp in qps]


def names(source, **options):
    source = io.StringIO(source) if isinstance(source, str) else source
    return [event.name for event in read_trace(source, **options)]


def owners(source):
    found = read_listing(io.StringIO(source) if isinstance(source, str) else source)
    return [(device, qp.pid, qp.comm) for device, qps in found.items() for qp in qps]


RECORDING = """\
Attaching 8 probes...
# rdma-events v1
10 open_ctx dev=a ctxn=0 pid=7 comm=x dev=b ctxn=9
12 create_cq dev=a cqn=1 ctxn=0
11 create_qp dev=a qpn=2 ctxn=0 type=2 send_cqn=1 recv_cqn=-1 max_send_sge=1
13 create_qp dev=a qpn=26 ctxn=0 type=4 send_cqn=1 recv_cqn=1 max_send_sge=32
"""


def recorded(text, device=None, **options):
    return list(read_trace(io.StringIO(text), device, **options))


CSV_TRACE = """\
op,name,ctx,type,send_cq,recv_cq,max_send_sge
open_ctx,café,,,,,
create_cq,cq,café,,,,
create_qp,qp,café,UD,cq,cq,3
destroy_qp,qp,,,,,
"""
EVENTS = [
    Event("open_ctx", "café"),
    Event("create_cq", "cq", "café"),
    Event("create_qp", "qp", "café", "UD", "cq", "cq", 3),
    Event("destroy_qp", "qp"),
]


def read(content):
    return list(read_trace(io.BytesIO(content.encode() if isinstance(content, str) else content)))


class Endless(io.RawIOBase):
    """A pipe that never closes."""

    def __init__(self, unit):
        self.unit = unit

    def read(self, size):
        return self.unit * (size // len(self.unit))


def trace(source):
    return list(read_trace(source))
