"""Coverage-guided fuzzing of the readers: `fuzz_readers.py trace|listing|snapshot [flags]`.

Any exception but a FormatError is a fault. The flags are libFuzzer's. The corpus and any
failing input are kept under build/fuzz.
"""

import contextlib
import io
import json
import sys
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["bankalloc"]):
    from bankalloc import BankAllocator, FormatError, Ida
    from bankalloc.formats import read_listing, read_trace
    from bankalloc.sim import Device, Geometry, replay

ROOT = Path(__file__).parents[1]


def trace(data: bytes) -> None:
    for _ in replay(read_trace(io.BytesIO(data)), Device("hns-limit-bank", Geometry(24, 8))):
        pass


def listing(data: bytes) -> None:
    read_listing(io.BytesIO(data))


def snapshot(data: bytes) -> None:
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError):
        return
    with contextlib.suppress(FormatError):
        Ida.restore(parsed)._check()
    BankAllocator.restore(parsed)._check()


TARGETS = {
    "trace": (trace, ["recordings/*", "stored/*.csv", "vectors/hns-small.csv"]),
    "listing": (listing, ["listings/*"]),
    "snapshot": (snapshot, ["stored/*.json"]),
}


def main() -> None:
    program, name, *flags = sys.argv
    target, patterns = TARGETS[name]
    corpus = ROOT / "build" / "fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for pattern in patterns:
        for sample in (ROOT / "tests" / "data").glob(pattern):
            (corpus / sample.name).write_bytes(sample.read_bytes()[:1500])

    def run(data: bytes) -> None:
        with contextlib.suppress(FormatError):
            target(data)

    warnings.simplefilter("ignore")
    defaults = [str(corpus), f"-artifact_prefix={corpus}-", "-max_len=3000", "-timeout=10"]
    atheris.Setup([program, *defaults, *flags], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
