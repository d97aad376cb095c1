"""The build backend: setuptools, which also asks for mypyc when BANKALLOC_COMPILE=1."""

import os
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    if os.environ.get("BANKALLOC_COMPILE") == "1":
        return ["mypy~=2.5.0", "sortedcontainers-stubs>=2.4"]
    return build_meta.get_requires_for_build_wheel(config_settings)


get_requires_for_build_editable = get_requires_for_build_wheel
get_requires_for_build_sdist = get_requires_for_build_wheel
