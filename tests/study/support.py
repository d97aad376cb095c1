"""Several tests of the study share these traces and helpers."""

from bankalloc import BankAllocator
from bankalloc.sim import Event, Geometry, as_strategy

DEVICES = [Geometry(), Geometry(qp_banks=16, cq_banks=8)]

# Under `ida` the CQs are 0 and 1, and the QPs 8, 9, 10, then 8 again.
WORKED = [
    Event("create_qp", "gsi", type="GSI"),
    Event("open_ctx", "c"),
    Event("create_cq", "x", "c"),
    Event("create_cq", "y", "c"),
    Event("create_qp", "a", "c", send_cq="x", recv_cq="x"),
    Event("create_qp", "b", "c", send_cq="x", recv_cq="y"),
    Event("create_qp", "k"),
    Event("create_qp", "refused"),
    Event("destroy_qp", "a"),
    Event("create_qp", "d", "c", send_cq="y"),
    Event("close_ctx", "c"),
]


class Closes(BankAllocator):
    live = 0

    def __init__(self, size, num_banks, reserved):
        super().__init__(size, num_banks, reserved=reserved)
        Closes.live += 1

    def close(self):
        Closes.live -= 1


CLOSES = as_strategy(Closes)
