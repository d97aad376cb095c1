"""A made-up recording of a large host."""

from random import Random

LIVE, CQS, CONTEXTS = 20_000, 512, 32


def write_recording(path, events):
    """20,000 QPs on 512 CQs, and then random ones are replaced. Every release reads version 1."""
    random, live = Random(0), []
    lines = [f"open_ctx dev=rxe0 ctxn={n} pid={1000 + n} comm=job" for n in range(CONTEXTS)]
    lines += [f"create_cq dev=rxe0 cqn={n} ctxn={n % CONTEXTS}" for n in range(CQS)]
    qpns = iter(range(16, 2**24))
    while len(lines) < events:
        if len(live) < LIVE:
            live.append(qpn := next(qpns))
            cqn = random.randrange(CQS)
            owners = f"ctxn={cqn % CONTEXTS} type=2 send_cqn={cqn} recv_cqn={cqn}"
            lines.append(f"create_qp dev=rxe0 qpn={qpn} {owners} max_send_sge=1")
        else:
            place = random.randrange(LIVE)
            live[place], live[-1] = live[-1], live[place]
            lines.append(f"destroy_qp dev=rxe0 qpn={live.pop()}")
    stamped = (f"{10**11 + n * 1_000_003} {line}\n" for n, line in enumerate(lines))
    path.write_text("# rdma-events v1\n" + "".join(stamped))
    return path
