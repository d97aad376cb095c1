"""The C library without its binding, on every compiler and processor. `make test-c` runs this."""

import shutil
import subprocess
from errno import EINVAL, ENOSPC
from functools import cache
from pathlib import Path
from random import Random

import pytest

import bankalloc
from tests.core.support import calls_among_holes
from tests.support import DATA, GEOMETRIES, VECTORS, python_engine, rows_of

pytestmark = pytest.mark.c

LIBRARY, DRIVER = Path(bankalloc.get_include()), Path(__file__).with_name("driver.c")
STRICT = "-O2 -Wall -Wextra -Wpedantic -Werror"
SANITIZED = "-g -fsanitize=address,undefined -fno-sanitize-recover=all"
# How to compile, and what runs the result.
BUILDS = {
    "gcc, sanitized": (f"gcc -std=c99 {SANITIZED}", ""),
    "clang, sanitized": (f"clang -std=c99 {SANITIZED}", ""),
    "C++": ("g++ -std=c++17 -x c++", ""),
    "no builtins, as on MSVC": ("gcc -std=c99 -DNO_BUILTINS", ""),
    "aarch64": ("aarch64-linux-gnu-gcc -std=c99 -static", "qemu-aarch64"),
    "32 bits, big-endian": ("powerpc-linux-gnu-gcc -std=c99 -static", "qemu-ppc"),
}
LIMIT, UINT32_MAX = 2**31, 2**32 - 1


@pytest.fixture(scope="module", params=BUILDS)
def check(request, tmp_path_factory):
    """Plays pairs of a call and the result that it must have."""
    compiler, emulator = BUILDS[request.param]
    program = tmp_path_factory.mktemp("c") / "driver"
    command = [*compiler.split(), *STRICT.split(), f"-I{LIBRARY}", DRIVER, "-o", program]
    subprocess.run(command, check=True)

    def check(script):
        text = "".join(f"{name} {len(n)} {' '.join(map(str, n))}\n" for (name, *n), _ in script)
        printed = subprocess.check_output([*emulator.split(), program], input=text, text=True)
        for place, (line, (call, result)) in enumerate(zip(printed.split(), script, strict=True)):
            assert int(line) == result, (place, call)

    return check


@pytest.mark.parametrize(
    "compiler", ["gcc -std=c99", "clang -std=c99", "g++ -std=c++17", "clang++ -std=c++17 -x c++"]
)
def test_a_copy_compiles_with_no_warning_and_exports_only_the_header(compiler, tmp_path):
    shutil.copytree(LIBRARY, tmp_path, dirs_exist_ok=True)
    command = f"{compiler} {STRICT} -Wconversion -Wshadow -c bankalloc.c"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    table = subprocess.check_output(["nm", "--defined-only", tmp_path / "bankalloc.o"], text=True)
    symbols = [line.split()[1:] for line in table.splitlines()]
    exported = [name for kind, name in symbols if kind.isupper()]
    assert len(exported) == 17
    assert all(f"{name}(" in (LIBRARY / "bankalloc.h").read_text() for name in exported)
    assert not [name for kind, name in symbols if kind in "bd"]  # No global state.


def specified(a, name, *n):
    """What the Python engine gives for a call, in the terms of C."""
    calls = {
        "alloc": a.alloc,
        "among": lambda *banks: a.alloc(banks),
        "block": lambda *shape: a.alloc_block(*shape).start,
        "range": lambda low, high: alloc_range(a, low, high),
        "is_live": a.__contains__,
        "load": lambda bank: a.loads[bank] if bank < a.num_banks else 0,
        "available": lambda: a.available,
        "copy": lambda: 0,
    }
    try:
        return int((calls.get(name) or getattr(a, name))(*n) or 0)
    except python_engine().BankAllocError as error:
        return -error.errno
    except ValueError:
        return -EINVAL


def alloc_range(a, low, high):
    return python_engine().Ida.alloc_range(a, low, high) if a.num_banks == 1 else -EINVAL


def random_calls(seed):
    random = Random(seed)
    size = random.choice([random.randint(1, 80), random.randint(900, 40_000), LIMIT, LIMIT - 9])
    reserved = random.choice([0, 0, min(3, size), random.randint(0, size), max(size - 70, 0)])
    cyclic = random.randrange(2)
    options = {"reserved": reserved, "reuse": ["lowest", "cyclic"][cyclic]}
    if seed % 3:
        banks = random.choice([1, 1, 1, 2, 3, 8, 70])
        a = python_engine().BankAllocator(size, banks, **options)
        yield ("create", size, banks, reserved, cyclic), 0
    else:
        masks = [random.randrange(1, 2 ** random.choice([8, 31])) for _ in range(seed % 5)]
        try:
            a = python_engine().BankAllocator(size, bank_masks=masks, **options)
        except ValueError:
            yield ("masked", size, reserved, cyclic, *masks), -EINVAL
            return
        yield ("masked", size, reserved, cyclic, *masks), 0
    seen = [reserved]
    for step in range(600):
        near = max(random.choice(seen) + random.choice([0] * 6 + [1, -1, 64, -1024]), 0)
        id = random.choice([near] * 8 + [random.randrange(size), size, LIMIT + near, UINT32_MAX])
        id, among = min(id, UINT32_MAX), random.choices(range(a.num_banks + 1), k=step % 4)
        shape = (
            random.choice([0, 1, 2, 5, 5, 70, 1100, UINT32_MAX]),
            random.choice([1, 1, 3, 64, 0, id]),
        )
        takes = [("alloc",), ("alloc",), ("among", *among), ("claim", id), ("block", *shape)]
        takes.append(("range", random.choice([0, id]), random.choice([near + 3, UINT32_MAX])))
        gives = [("free", id), ("free", id), ("retire", id), ("free", seen[-1])]
        reads = [("is_live", id), ("bank_of", id), ("load", step % 9), ("available",)]
        call = random.choice([*(takes if step % 200 < 120 else gives) * 3, *takes, *gives, *reads])
        call = ("copy",) if random.random() < 0.01 else call
        yield call, (result := specified(a, *call))
        if call in takes and result >= 0:
            seen += range(result, result + (call[1] if call[0] == "block" else 1), 7)


@cache
def seeded_script():
    return [pair for seed in range(90) for pair in random_calls(seed)]


def test_seeded_calls_give_what_the_python_engine_gives(check):
    script = seeded_script()
    outcomes = {(call[0], min(result, 0)) for call, result in script}
    outcomes.discard(("masked", -EINVAL))  # That has a test of its own.
    assert len(outcomes) == 14 + 12  # Each call has succeeded, and failed in each way that it can.
    check(script)


def test_whole_subtrees_fill_and_open_again(check):
    top = 2**17 + 70  # One fork is full.
    script = [(("create", LIMIT, 1, 0, 0), 0), (("claim", 2**30), 2**30), (("block", top, 1), 0)]
    for id in (2**17 - 1, 2047, 64, 0):
        script += [(("free", id), 0), (("alloc",), id), (("alloc",), top), (("free", top), 0)]
    last_leaves = range(2**17 - 2048, top)
    script += [(("free", id), 0) for id in last_leaves]
    check([*script, (("alloc",), last_leaves[0]), (("available",), LIMIT - last_leaves[0] - 2)])


def uneven_calls(banks, cyclic):
    """Calls that leave banks full, retired, or a multiple of the selector's ring ahead."""
    random = Random(banks)
    a = python_engine().BankAllocator(70 * banks, banks, reuse=["lowest", "cyclic"][cyclic])
    yield ("create", a.size, banks, 0, cyclic), 0
    taken = []
    for _ in range(60):
        bank = random.choice([0, 1, 63, 64, -1]) % banks
        calls = [("among", bank)] * random.choice([31, 32, 33, 64, 70])
        for call in [*calls, *[("alloc",)] * random.randrange(20)]:
            yield call, (id := specified(a, *call))
            taken += [id] if id >= 0 else []
        for id in random.sample(taken, min(len(taken), random.randrange(60))):
            call = random.choice(["free", "free", "retire"]), id
            yield call, specified(a, *call)


@pytest.mark.parametrize("banks", [2, 8, 64, 130])
def test_the_selector_is_right_where_its_ring_is_wrong(check, banks):
    check([*uneven_calls(banks, 0), *uneven_calls(banks, 1)])


def test_the_limits_are_those_of_python(check):
    twelve = [2**bit for bit in range(19, 31)]
    wrong = [(0, 1, 0, 0), (LIMIT + 1, 1, 0, 0), (8, 0, 0, 0), (8, 4097, 0, 0), (8, 1, 9, 0)]
    script = [
        (("create", *each), -EINVAL) for each in [*wrong, (8, 1, 0, 2), (8, 1, 0, UINT32_MAX)]
    ]
    for masks in ([0], [LIMIT], [1, LIMIT + 2], [3, 5, 6], [4, 4], [*twelve, 1]):
        script.append((("masked", 64, 0, 0, *masks), -EINVAL))
    script += [(("masked", LIMIT, 0, 1, *twelve), 0), (("among", 4095), LIMIT - 2**19)]
    script += [(("create", LIMIT, 4096, LIMIT - 1, 1), 0), (("alloc",), LIMIT - 1)]
    script += [(("alloc",), -ENOSPC), (("create", LIMIT, 1, LIMIT, 0), 0), (("load", 0), LIMIT)]
    check(script)


def test_every_result_of_linuxs_ida(check):
    script, live = [(("create", LIMIT, 1, 0, 0), 0)], 0
    for row in rows_of(DATA / "vectors" / "ida.csv.gz"):
        if row["op"] == "free":
            script.append((("free", row["a"]), 0))
            live -= 1
        elif row["op"] == "is_empty":
            assert int(row["result"]) == (live == 0)
            script.append((("available",), LIMIT - live))
        else:
            result = -ENOSPC if row["result"] == "ENOSPC" else int(row["result"])
            script.append((("range", row["a"] or 0, row["b"] or UINT32_MAX), result))
            live += 0 if result < 0 else 1
    check(script)


def driver_calls(rows, strategy, kind):
    """The calls that the driver makes for its QPs or its CQs, each with the driver's own result."""
    numbers, owners, cqns = {}, {}, {}
    for row in rows:
        op, name, result = row["op"], row["name"], row[strategy]
        if op == "create_cq" and result.isdigit():
            cqns[name] = int(result)
        if op == f"create_{kind}" and result != "skipped" and row["type"] != "GSI":
            call = ("alloc",)
            if strategy == "hns-affinity" and row["send_cq"]:
                call = ("among", *(2 * (cqns[row["send_cq"]] % 4) + n for n in (0, 1)))
            yield call, -ENOSPC if result == "ENOSPC" else int(result)
            if result != "ENOSPC":
                numbers[name], owners[name] = result, row["ctx"]
        ended = [name] if op == f"destroy_{kind}" else []
        ended += [each for each in numbers if op == "close_ctx" and owners[each] == name]
        yield from [(("free", numbers.pop(each)), 0) for each in ended if each in numbers]


@pytest.mark.parametrize("strategy", ["banked", "hns-affinity"])
def test_every_result_of_the_hns_driver(check, strategy):
    script = []
    for path in VECTORS:
        geometry = GEOMETRIES[path.name]
        for kind, banks, cyclic in (("qp", 8, 1), ("cq", 4, 0)):
            size, reserved = geometry[f"num_{kind}s"], geometry[f"reserved_{kind}s"]
            script.append((("create", size, banks, reserved, cyclic), 0))
            script += driver_calls(rows_of(path), strategy, kind)
    assert len(script) > 10_000
    check(script)


def restored(seed):
    """Calls that restore a checkpoint in a new allocator, and then go on as the old one does."""
    random = Random(seed)
    size, reserved, cyclic = random.randint(40, 3000), random.randint(0, 11), int(seed % 4 > 0)
    masks = [(9, 18), (8,), None][seed % 3]
    options = {"reserved": reserved, "reuse": ["lowest", "cyclic"][cyclic]}
    a = python_engine().BankAllocator(size, **options, **{"bank_masks": masks} if masks else {})
    create = (
        ("masked", size, reserved, cyclic, *masks)
        if masks
        else ("create", size, 8, reserved, cyclic)
    )

    def churn():
        for _ in range(300):
            live = list(a)
            ends = [(name, random.choice(live)) for name in ("free", "free", "retire") if live]
            call = random.choice([("alloc",)] * 4 + ends)
            yield call, specified(a, *call)

    yield from [(create, 0), *churn()]
    saved = a.snapshot()
    cursors = list(enumerate(saved["cursors"] or [0] * a.num_banks))
    yield from [(("cursor", bank), cursor) for bank, cursor in cursors]
    steps = [[(("set_cursor", *each), 0)] for each in cursors]
    steps += [[(("claim", id), id)] for id in saved["live"]]
    steps += [[(("claim", id), id), (("retire", id), 0)] for id in saved.get("retired", ())]
    random.shuffle(steps)
    yield from [(create, 0), *(pair for step in steps for pair in step), *churn()]


def test_a_restored_allocator_goes_on_with_the_same_ids(check):
    check([pair for seed in range(12) for pair in restored(seed)])


def test_a_cursor_must_be_one_that_a_snapshot_could_have(check):
    script = [
        (("create", 20, 8, 3, 1), 0),
        (("cursor", 8), -EINVAL),
        (("set_cursor", 8, 1), -EINVAL),
    ]
    script += [
        (("set_cursor", 0, n), 0 if 1 <= n <= 3 else -EINVAL) for n in (0, 1, 3, 4, UINT32_MAX)
    ]
    script += [(("create", 20, 8, 3, 0), 0), (("alloc",), 3), (("cursor", 3), 0)]
    script += [(("set_cursor", 0, 0), 0), (("set_cursor", 0, 1), -EINVAL), (("alloc",), 4)]
    for reserved in (5, LIMIT):  # A cursor of 2**31 is no int.
        script += [(("create", LIMIT, 1, reserved, 1), 0), (("set_cursor", 0, LIMIT), 0)]
        script += [(("cursor", 0), reserved % LIMIT), (("set_cursor", 0, reserved % LIMIT), 0)]
    check(script)


def test_blocks_among_many_holes(check):
    script = [(("create", 6000, 1, 3, 0), 0)]
    for call, result in calls_among_holes(python_engine().BankAllocator(6000, 1, reserved=3), 0):
        script.append((call, -ENOSPC if result is None else result))
    check(script)
