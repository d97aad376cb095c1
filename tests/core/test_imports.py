import re
import subprocess
import sys
from pathlib import Path

import pytest

import bankalloc
from tests.support import DATA


def test_the_core_and_the_simulator_load_only_sortedcontainers():
    # Python's own helpers, such as _missing_stdlib_info, are not all in its list of modules.
    code = """
import sys
before = set(sys.modules)
import bankalloc, bankalloc.sim, bankalloc.formats
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(n for n in loaded - sys.stdlib_module_names if not n.startswith("_")))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) - {"cython_runtime"} == {"bankalloc", "sortedcontainers"}


@pytest.mark.parametrize(
    "arguments", [["--version"], ["inspect", DATA / "listings" / "two-devices-qp.txt"]]
)
def test_the_quick_commands_do_not_load_numpy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bankalloc", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("typer" in imports, "numpy" in imports) == (True, False)


def test_the_allocator_alone_loads_no_machinery_for_files():
    code = "import sys; old = {*sys.modules}; import bankalloc; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "bankalloc" in loaded
    assert not {"importlib.abc", "importlib.resources", "pathlib", "tempfile"} & {*loaded}


def test_no_import_hook_is_installed():
    code = "import sys; old = [*sys.meta_path]; import bankalloc.study; assert sys.meta_path == old"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_c_header_has_the_packages_version():
    header = Path(bankalloc.get_include(), "bankalloc.h").read_text()
    macros = dict(re.findall(r"#define BANKALLOC_VERSION(\w*) (.*)", header))
    parts = [macros[name] for name in ("_MAJOR", "_MINOR", "_PATCH")]
    assert ".".join(parts) == macros[""].strip('"') == bankalloc.__version__
