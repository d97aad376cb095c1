"""Run the manual's `pycon` and `console` blocks, and the example programs."""

import code
import doctest
import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DATA, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
COMMAND = re.compile(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", re.MULTILINE)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_files_that_the_manual_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("host.events").write_bytes(gzip.decompress((DATA / "running/busy.events.gz").read_bytes()))
    shutil.copy(DATA / "listings" / "two-devices-qp.txt", "qps.txt")


@pages_with("pycon")
def test_python_examples_give_what_they_show(page):
    text = "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "manual"}, page.name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=FLAGS).run(test)
    assert failed == 0 < tried


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_a_newcomers_examples_can_be_typed_at_the_prompt(name):
    console = code.InteractiveConsole()
    console.runcode = lambda _: None
    console.showsyntaxerror = lambda *_, **__: pytest.fail(f"{name}: {console.buffer}")
    for block in blocks(ROOT / name, "pycon"):
        lines = re.findall(r"^(?:>>>|\.\.\.) ?(.*)", block, re.M)
        *_, wants_more = map(console.push, lines)
        assert not wants_more


@pages_with("console")
def test_commands_print_what_they_show(page):
    if blocks(page, "c") and not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    codes = blocks(ROOT / "docs" / "tutorial.md", "python") + blocks(page, "(?:python|c)")
    for source in codes:  # One that starts with a file's name is that file.
        if name := re.match(r"(?:#|//) (\w+\.(?:py|c))\n", source):
            Path(name[1]).write_text(source)
    for command, shown in COMMAND.findall("".join(blocks(page, "console"))):
        printed = subprocess.check_output(command.replace("\n> ", "\n"), shell=True, text=True)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                text = target.read_text("utf-8").lower().replace(" ", "-")
                assert f"#-{anchor}\n" in text, (page.name, anchor)


@pytest.mark.parametrize(
    ("name", "expected"), [("simpy_driver.py", "No leaks."), ("new_strategy.py", "nvme      Slack")]
)
def test_example_programs_run(name, expected):
    assert expected in subprocess.check_output(
        [sys.executable, ROOT / "examples" / name], text=True
    )
