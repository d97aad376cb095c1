"""Other builds to time beside this one, in the same process."""

import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

import bankalloc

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
