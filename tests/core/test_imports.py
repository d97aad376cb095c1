import subprocess
import sys


def test_the_core_and_the_simulator_load_only_sortedcontainers():
    code = """
import sys
before = set(sys.modules)
import bankalloc, bankalloc.sim, bankalloc.formats, bankalloc.study
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(loaded - sys.stdlib_module_names))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["bankalloc", "sortedcontainers"]
