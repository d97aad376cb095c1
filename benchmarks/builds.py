"""Other builds to time beside this one, in the same process."""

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

RELEASE = "17f1f75"  # Version 0.2.0.

_scratch = cache(tempfile.TemporaryDirectory)


@cache
def release() -> ModuleType:
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {RELEASE} is not in this clone")
    subprocess.run(["tar", "-xC", _scratch().name], input=archive.stdout, check=True)
    return import_again(Path(_scratch().name, "src"))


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
