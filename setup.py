"""Compile the core with mypyc when BANKALLOC_COMPILE=1. All else is in pyproject.toml."""

import os

from setuptools import setup

CORE = [
    "_allocator",
    "_arguments",
    "_banks",
    "_blocks",
    "_freeset",
    "_guard",
    "_ida",
    "_layout",
    "_selector",
]

if os.environ.get("BANKALLOC_COMPILE") == "1":
    from mypyc.build import mypycify

    paths = [f"src/bankalloc/{module}.py" for module in CORE]
    options = ["--config-file=tools/mypyc.ini"]
    setup(ext_modules=mypycify([*options, *paths], group_name="bankalloc._core"))
else:
    setup()
