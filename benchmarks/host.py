"""A made-up recording of a large host."""

from itertools import count
from random import Random

LIVE = 20_000
CONTEXTS = 32


def write_recording(path, events, cqs=512):
    """Write a recording of version 2 that lists 20,000 QPs, and then replaces random ones."""
    random = Random(0)
    qpns = count(16)
    live = []

    def new_qp(word):
        live.append(next(qpns))
        cqn = random.randrange(cqs)
        owners = f"ctxn={cqn % CONTEXTS} type=2 send_cqn={cqn} recv_cqn={cqn}"
        return f"{word} dev=rxe0 qpn={live[-1]} {owners} max_send_sge=1"

    def lines():
        yield from (f"live_ctx dev=rxe0 ctxn={n} pid={1000 + n} comm=job" for n in range(CONTEXTS))
        yield from (f"live_cq dev=rxe0 cqn={n} ctxn={n % CONTEXTS}" for n in range(cqs))
        yield from (new_qp("live_qp") for _ in range(LIVE))
        yield f"count_qp dev=rxe0 n={LIVE}"
        for done in range(CONTEXTS + cqs + LIVE + 1, events):
            if len(live) < LIVE:
                yield new_qp("create_qp")
            else:
                place = random.randrange(LIVE)
                live[place], live[-1] = live[-1], live[place]
                yield f"destroy_qp dev=rxe0 qpn={live.pop()}"
            if done % 1000 == 0 or done == events - 1:
                yield f"tick lines={done}"

    with path.open("w") as file:
        file.write("# rdma-events v2\n")
        file.writelines(f"{10**11 + n * 1_000_003} {line}\n" for n, line in enumerate(lines()))
    return path
