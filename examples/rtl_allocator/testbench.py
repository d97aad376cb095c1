"""A cocotb testbench that checks bank_alloc.v twice: against a scoreboard, and with the kit."""

from random import Random
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import FallingEdge

from bankalloc import BankAllocator
from bankalloc.testing import check_allocator


class Driver:
    """Each call takes one clock cycle."""

    def __init__(self, dut: Any) -> None:
        self.dut = dut
        self.banks = 2 ** int(dut.BANK_BITS.value)
        self.size = self.banks * 2 ** int(dut.SLOT_BITS.value)
        self.reserved = int(dut.RESERVED.value)
        Clock(dut.clk, 10, "ns").start()

    async def cycle(self, rst: int = 0, alloc: int = 0, free: int = 0, id: int = 0) -> bool:
        dut = self.dut
        dut.rst.value, dut.alloc.value, dut.free.value, dut.free_id.value = rst, alloc, free, id
        await FallingEdge(dut.clk)
        return dut.ok.value == 1

    async def reset(self) -> None:
        for _ in range(2):
            await self.cycle(rst=1)

    async def alloc(self) -> int | None:
        return int(self.dut.id.value) if await self.cycle(alloc=1) else None

    async def free(self, id: int) -> bool:
        # The port is too narrow to carry an ID that is out of range.
        return 0 <= id < self.size and await self.cycle(free=1, id=id)


@cocotb.test()
async def scoreboard(dut: Any) -> None:
    """Random traffic, with `BankAllocator` saying what each answer must be."""
    rtl, random = Driver(dut), Random(1)
    model = BankAllocator(rtl.size, rtl.banks, reserved=rtl.reserved, reuse="cyclic")
    await rtl.reset()
    for step in range(2000):
        if random.random() < (0.6 if step % 400 < 200 else 0.15):  # Fill up, then drain.
            assert await rtl.alloc() == (model.alloc() if model.available else None)
        else:
            id = random.randrange(rtl.size)
            assert await rtl.free(id) == (id in model)
            if id in model:
                model.free(id)


@cocotb.test()
async def kit(dut: Any) -> None:
    """`check_allocator` blocks, so it runs under `bridge` and calls back in through `resume`."""
    rtl = Driver(dut)

    class Allocator:
        def __init__(self, size: int, num_banks: int, reserved: int) -> None:
            resume(rtl.reset)()
            self.alloc, self.free = resume(rtl.alloc), resume(rtl.free)

    await bridge(check_allocator)(
        Allocator,
        reuse="cyclic",
        geometries=[(rtl.size, rtl.banks, rtl.reserved)],  # The hardware has just this one.
        max_examples=10,
    )
