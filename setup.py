"""Build the native engine. All else is in pyproject.toml.

If it cannot be compiled, the install goes on with the Python engine, unless BANKALLOC_COMPILE=1.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

REQUIRED = os.environ.get("BANKALLOC_COMPILE") == "1"


class BuildAfresh(build_ext):
    def build_extension(self, extension: Extension) -> None:
        # Otherwise an earlier build's file would be installed if this one fails.
        Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
        super().build_extension(extension)


extensions = []
if REQUIRED or sys.implementation.name == "cpython":
    native = Extension(
        "bankalloc._core.native",
        ["src/bankalloc/_core/native.pyx"],
        include_dirs=["src/bankalloc/c"],
        # Without this, the module would export the C library's functions.
        extra_compile_args=[] if sys.platform == "win32" else ["-fvisibility=hidden"],
    )
    extensions = cythonize([native], build_dir="build", force=True)
    extensions[0].optional = not REQUIRED

setup(ext_modules=extensions, cmdclass={"build_ext": BuildAfresh})
