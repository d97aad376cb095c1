"""Classes as a user would write them. Stored pickles name them, so their names must stay."""

from dataclasses import dataclass

from bankalloc import BankAllocator, Ida
from bankalloc.sim import STRATEGIES, Device, Event, HnsContext, Hooks
from bankalloc.testing import ReferenceAllocator


class Counted(HnsContext):
    def __init__(self, geometry):
        super().__init__(geometry)
        self.asked = 0

    def qp_banks(self, request):
        self.asked += 1
        return super().qp_banks(request)


class FromNothing:
    def __init__(self, geometry):
        self.geometry, self.qpns, self.cqns, self.open = geometry, Ida(), Ida(), set()

    def alloc_qpn(self, request):
        return self.qpns.alloc_min(self.geometry.reserved_qps)

    def free_qpn(self, qpn):
        self.qpns.free(qpn)

    def alloc_cqn(self, ctx):
        return self.cqns.alloc()

    def free_cqn(self, cqn):
        self.cqns.free(cqn)

    def open_context(self, ctx):
        self.open.add(ctx)

    def close_context(self, ctx):
        self.open.remove(ctx)


class Counting(Hooks):
    qps = 0

    def post_create_qp(self, qp):
        self.qps += 1


class Logged(Device):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.log = []

    def open_context(self, pid=None, comm=None):
        self.log.append(super().open_context(pid, comm))
        return self.log[-1]


# A plain subclass pickles the private attributes that it inherits.
PLAIN = {
    name: type(f"Plain{cls.__name__}", (cls,), {"__module__": __name__})
    for name, cls in STRATEGIES.items()
}
globals().update({cls.__name__: cls for cls in PLAIN.values()})


class Model(ReferenceAllocator):
    pass


@dataclass(frozen=True)
class Tagged(Event):
    tag: str = ""


def lowest_first(size, num_banks, reserved):
    """A factory for `as_strategy`."""
    return BankAllocator(size, num_banks, reserved=reserved)


@dataclass(frozen=True, slots=True)
class TaggedWithSlots(Event):
    tag: str = ""
