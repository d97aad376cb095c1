"""Several tests of the simulator share these helpers."""

from bankalloc.sim import Hooks


def carry_on(device):
    for qp in list(device.qps.values())[::2]:
        device.destroy_qp(qp)
    owners = [cq.ctx for cq in device.cqs.values() if cq.ctx]
    device.close_context(owners[0])
    numbers = []
    for ctx in (device.open_context(), None, device.open_context()):
        cq = device.create_cq(ctx)
        numbers += [cq.cqn, *(device.create_qp(ctx, send_cq=cq).qpn for _ in range(5))]
    return numbers


class FirmwareError(Exception):
    pass


class Spy(Hooks):
    """Notes every hook, and runs the action that is planned for it, once."""

    def __init__(self):
        self.calls, self.plan = [], {}

    def fired(self, name, *arguments):
        self.calls.append((name, *arguments))
        self.plan.pop(name, lambda: None)()


def fail():
    raise FirmwareError
