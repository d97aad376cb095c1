"""A driver model in SimPy: many clients, slow firmware that sometimes fails, and a leak check.

Dead QPNs wait on SimPy's clock. The device records itself, and `compare` then measures that record.

Run it with `python examples/simpy_driver.py`. It needs `pip install simpy`.
"""

from collections import Counter
from collections.abc import Generator
from random import Random

import simpy

from bankalloc import NoSpaceError
from bankalloc.sim import Context, Cq, Device, Geometry, Hooks, Qp
from bankalloc.study import compare

Process = Generator[simpy.Event, object, None]

GEOMETRY = Geometry(num_qps=1024)
TIME_WAIT = 10  # In SimPy's unit, which this model takes to be seconds.


class FirmwareError(Exception):
    """The firmware rejected a command."""


class FlakyFirmware(Hooks):
    """Rejects some QPs at once. The device then rolls the QP back and frees its number."""

    def __init__(self, random: Random) -> None:
        self.random = random

    def post_create_qp(self, qp: Qp) -> None:
        if self.random.random() < 0.03:
            raise FirmwareError


class Host:
    def __init__(self, strategy: str) -> None:
        self.env, self.random = simpy.Environment(), Random(1)
        hooks = FlakyFirmware(self.random)
        self._device = Device(strategy, GEOMETRY, hooks=hooks, time_wait=TIME_WAIT, record=True)
        self.mailbox = simpy.Resource(self.env, capacity=2)
        self.tally: Counter[str] = Counter()
        for _ in range(300):
            self.env.process(self.client())

    @property
    def device(self) -> Device:
        """The device, with its clock set to SimPy's. That frees the QPNs that are due."""
        self._device.advance(self.env.now)
        return self._device

    def command(self) -> Process:
        """One firmware command: queue for the mailbox, then wait for the answer."""
        with self.mailbox.request() as turn:
            yield turn
            yield self.env.timeout(self.random.uniform(0.01, 0.05))

    def connect(self, ctx: Context, cq: Cq, qps: list[Qp]) -> Process:
        """Hooks cannot wait, so a slow step is: create, wait, and destroy if it failed."""
        for _ in range(self.random.randint(1, 16)):
            try:
                qp = self.device.create_qp(ctx, send_cq=cq, recv_cq=cq)
            except (FirmwareError, NoSpaceError) as error:
                self.tally[f"QPs refused with {type(error).__name__}"] += 1
                continue
            yield from self.command()
            if self.random.random() < 0.02:
                self.device.destroy_qp(qp)
                self.tally["QPs timed out"] += 1
            else:
                qps.append(qp)
                self.tally["QPs connected"] += 1

    def client(self) -> Process:
        yield self.env.timeout(self.random.uniform(0, 100))
        ctx = self.device.open_context()
        cq = self.device.create_cq(ctx)
        qps: list[Qp] = []
        yield from self.connect(ctx, cq, qps)
        yield self.env.timeout(self.random.expovariate(1 / 20))
        if self.random.random() < 0.1:  # A crash: closing the context must clean up.
            self.tally["queues left by crashes"] += len(qps) + 1
        else:
            for qp in qps:
                yield from self.command()
                self.device.destroy_qp(qp)
            self.device.destroy_cq(cq)
        self.tally["queues reclaimed at close"] += len(self.device.close_context(ctx))


def main() -> None:
    host = Host("hns-context")
    host.env.run(until=60)
    print("QP loads at time 60:", *host.device.qp_loads)
    print("QPNs waiting then:", len(host.device.waiting))
    host.env.run()
    for what, count in sorted(host.tally.items()):
        print(f"{count:5} {what}")

    assert host.tally["queues reclaimed at close"] == host.tally["queues left by crashes"]
    assert not host.device.qps
    assert not host.device.cqs
    print("No leaks.")

    # A record cannot say how long a refused QP would have lived, so each strategy gets a run.
    print("\nstrategy     imbalance  peak  refused")
    for strategy in ("ida", "cyclic", "banked", "hns-context"):
        (host := Host(strategy)).env.run()
        (r,) = compare({"host": host.device.events}, [strategy], GEOMETRY, time_wait=TIME_WAIT)
        print(f"{r.strategy:<13}{r.imbalance:>9.2f}{r.peak_bank_load:>6}{r.failures:>9}")


if __name__ == "__main__":
    main()
