"""A file is written whole or not at all."""

import subprocess
import sys

import pytest

from bankalloc.formats import read_trace, write_trace
from bankalloc.sim import Event
from tests.formats.support import EVENTS


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "trace.csv"
    write_trace(EVENTS, path)
    with pytest.raises(ValueError, match="would not read back"):
        write_trace([*EVENTS[:2], Event("open_ctx", " padded")], path)
    assert list(read_trace(path)) == EVENTS
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write_trace(EVENTS, link)
    assert list(read_trace(real)) == EVENTS
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "link"])
def test_writing_to_standard_output_keeps_the_file_behind_it(tmp_path, path, mode):
    (tmp_path / "link").symlink_to("/dev/stdout")
    code = f"import bankalloc.formats as f; print(1); f.write_trace([], {path!r}); print(2)"
    with open(tmp_path / "log", mode) as log:
        print("old", file=log, flush=True)
        subprocess.run([sys.executable, "-c", code], stdout=log, cwd=tmp_path, check=True)
    assert [line[:3] for line in (tmp_path / "log").read_text().split()] == ["old", "1", "op,", "2"]
