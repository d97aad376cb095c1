"""A host in SimPy, with slow firmware that sometimes fails, migrations and resets.

Each PCI function of the adapter is a `Device`. Dead QPNs wait on SimPy's clock. The model measures
the imbalance of its live devices, and `compare` finds the same figure in their records.

Run it with `python examples/simpy_driver.py`. It needs `pip install simpy`.
"""

import math
import pickle
from collections import Counter
from collections.abc import Generator
from random import Random

import simpy

from bankalloc import InUseError, NoSpaceError
from bankalloc.sim import Device, Geometry, Hooks, Qp
from bankalloc.study import compare

Process = Generator[simpy.Event, object, None]

STRATEGY = "hns-context"
GEOMETRY = Geometry(num_qps=1024)
TIME_WAIT = 10  # In SimPy's unit, which this model takes to be seconds.


class FirmwareError(Exception):
    """The firmware rejected a command."""


class FlakyFirmware(Hooks):
    """Rejects some QPs at once. The device then rolls the QP back and frees its number."""

    def __init__(self, seed: float) -> None:
        self.random = Random(seed)

    def post_create_qp(self, qp: Qp) -> None:
        if self.random.random() < 0.03:
            raise FirmwareError


class Function:
    """A PCI function, from one reset to the next."""

    def __init__(self, env: simpy.Environment, name: str) -> None:
        self.env = env
        hooks = FlakyFirmware(seed=env.now)
        self._device = Device(STRATEGY, GEOMETRY, name, hooks, time_wait=TIME_WAIT, record=True)
        # The busiest bank's load and an even share, each summed over time.
        self.busiest = 0.0
        self.even = 0.0

    @property
    def device(self) -> Device:
        """The device, with its clock set to SimPy's. That frees the QPNs that are due."""
        elapsed = self.env.now - self._device.now
        loads = self._device.qp_loads
        self.busiest += elapsed * max(loads)
        self.even += elapsed * math.ceil(sum(loads) / len(loads))
        self._device.advance(self.env.now)
        return self._device

    def move_to_another_adapter(self) -> None:
        """A whole function moves as a pickle, with its cursors and its waiting numbers."""
        self._device = pickle.loads(pickle.dumps(self.device))


class Host:
    def __init__(self) -> None:
        self.env = simpy.Environment()
        self.random = Random(1)
        self.mailbox = simpy.Resource(self.env, capacity=2)
        self.tally: Counter[str] = Counter()
        self.main = Function(self.env, "main")
        self.spare = Function(self.env, "spare")
        self.functions = [self.main, self.spare]
        self.env.process(self.operator())
        for _ in range(300):
            self.env.process(self.client())

    def operator(self) -> Process:
        yield self.env.timeout(40)
        self.main.move_to_another_adapter()
        yield self.env.timeout(20)
        # A reset is a new device. The old one's clients find that their contexts are gone.
        old = self.spare.device
        for ctx in list(old.contexts.values()):
            old.close_context(ctx)
        self.spare = Function(self.env, "spare, reset")
        self.functions.append(self.spare)

    def command(self) -> Process:
        """One firmware command: queue for the mailbox, then wait for the answer."""
        with self.mailbox.request() as turn:
            yield turn
            yield self.env.timeout(self.random.uniform(0.01, 0.05))

    def client(self) -> Process:
        """A copy of a device has its own objects, so a client keeps only their numbers."""
        yield self.env.timeout(self.random.uniform(0, 100))
        function = self.main
        ctx = function.device.open_context()
        cqn = function.device.create_cq(ctx).cqn
        for _ in range(self.random.randint(1, 16)):
            yield from self.connect(function, cqn)
        yield self.env.timeout(self.random.expovariate(1 / 20))

        device = function.device
        queues = device.close_context(device.contexts[ctx.id])
        if self.random.random() < 0.2:
            yield from self.migrate([queue.qpn for queue in queues if isinstance(queue, Qp)])

    def connect(self, function: Function, cqn: int) -> Process:
        """Hooks cannot wait, so a slow step is: create, wait, and destroy if it failed."""
        cq = function.device.cqs[cqn]
        try:
            qpn = function.device.create_qp(cq.ctx, send_cq=cq, recv_cq=cq).qpn
        except (FirmwareError, NoSpaceError) as error:
            self.tally[f"QPs refused with {type(error).__name__}"] += 1
            return
        yield from self.command()
        if self.random.random() < 0.02:
            function.device.destroy_qp(function.device.qps[qpn])
            self.tally["QPs timed out"] += 1
        else:
            self.tally["QPs connected"] += 1

    def migrate(self, qpns: list[int]) -> Process:
        """A client's QPs keep their numbers on the spare function, since their peers know them."""
        function = self.spare
        ctx = function.device.open_context()
        for qpn in qpns:
            try:
                function.device.create_qp(ctx, qpn=qpn)
                self.tally["QPs migrated"] += 1
            except (FirmwareError, InUseError) as error:
                self.tally[f"migrations refused with {type(error).__name__}"] += 1
        yield self.env.timeout(self.random.expovariate(1 / 20))
        if function is self.spare:
            function.device.close_context(ctx)


def main() -> None:
    host = Host()
    host.env.run()
    for what, count in sorted(host.tally.items()):
        print(f"{count:5} {what}")

    print("\nfunction       live imbalance  from its record")
    for function in host.functions:
        device = function.device
        assert not device.qps
        assert not device.cqs
        # A trace does not carry the geometry or the wait, so they are passed again.
        (result,) = compare({"record": device.events}, [STRATEGY], GEOMETRY, time_wait=TIME_WAIT)
        live = function.busiest / function.even
        print(f"{device.name:<15}{live:>14.4f}{result.imbalance:>17.4f}")
        assert math.isclose(live, result.imbalance or 0)
    print("\nNo leaks.")


if __name__ == "__main__":
    main()
