"""Other builds to time beside this one, in the same process."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

import bankalloc
from tests.support import ROOT, import_again

_scratch = cache(tempfile.TemporaryDirectory)


@cache
def empty_calls() -> type:
    if bankalloc.ENGINE != "native":
        pytest.skip("needs a C compiler")
    folder = Path(_scratch().name)
    (folder / "empty_calls.pyx").write_text(Path(__file__).with_name("empty_calls.pyx").read_text())
    build = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "empty_calls.pyx"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True)
    with mock.patch.object(sys, "path", [str(folder)]):
        return import_module("empty_calls").EmptyCalls


@cache
def baseline() -> ModuleType:
    """The package at the commit of `make bench BASELINE=commit`."""
    if not (commit := os.environ.get("BASELINE")):
        pytest.skip("no BASELINE is given")
    folder = Path(_scratch().name, "baseline")
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        folder,
        f"git+{ROOT.as_uri()}@{commit}",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return import_again(folder)


@cache
def c_benchmarks(compiler: str, library: str) -> ctypes.CDLL:
    """The benchmarks in C++, and the C library in this folder, compiled apart as a user would."""
    linker = {"gcc": "g++", "clang": "clang++"}[compiler]
    if not shutil.which(linker):
        pytest.skip(f"needs {linker}")
    folder = tempfile.mkdtemp(dir=_scratch().name)
    flags = ["-O2", "-fPIC", "-fno-semantic-interposition", "-Wall", "-Werror", f"-I{library}"]
    subprocess.run([compiler, *flags, "-c", f"{library}/bankalloc.c"], cwd=folder, check=True)
    sources = [*Path(__file__).parent.glob("*.cpp"), "bankalloc.o"]
    link = ["-std=c++17", "-shared", "-Wl,-Bsymbolic", "-o", "benchmarks.so"]
    subprocess.run([linker, *flags, *sources, *link], cwd=folder, check=True)
    loaded = ctypes.CDLL(f"{folder}/benchmarks.so")
    loaded.churn_on_peer.restype = loaded.churn_in_case.restype = ctypes.c_void_p
    loaded.churn_run.restype = ctypes.c_uint64
    return loaded


def command(package: ModuleType, *arguments: object) -> str:
    """Run the command line of this package or of the baseline, and return what it prints."""
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    words = [sys.executable, "-m", "bankalloc", *map(str, arguments)]
    return subprocess.check_output(words, env=environment, text=True)
