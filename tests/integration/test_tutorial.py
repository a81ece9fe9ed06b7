"""Follows docs/tutorial.md as a reader would, on the fake GPU node."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from support import ROOT, keep_chapters

# Each code block, with the prose before it.
BLOCKS = re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE)


def shows(output, quoted):
    """Whether the output has the quoted line. "..." stands for any text, and the width of spaces does not count."""
    pattern = ".*".join(re.escape(part) for part in " ".join(quoted.split()).split("..."))
    return any(re.fullmatch(pattern, " ".join(line.split())) for line in output.splitlines())


class Reader:
    """Saves each YAML block, types each shell block, and looks for each text block in the last commands' output."""

    def __init__(self, folder, env):
        self.folder = folder
        self.env = env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}
        self.output = ""

    def follow(self, prose, language, text):
        if language == "yaml":
            [name] = re.findall(r"as\s+`(.*)`:\s*\Z", prose)
            (self.folder / name).write_text(text)
        elif language == "sh":
            self.output = "".join(self.type(command) for command in text.splitlines())
        else:
            assert [line for line in text.splitlines() if not shows(self.output, line)] == [], self.output

    def type(self, command):
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            keep_chapters(self.folder, "overview")  # the page that the tutorial describes; other tests build the rest
            return ""
        shell = ["bash", "-c", command]
        done = subprocess.run(shell, cwd=self.folder, env=self.env, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr


def test_a_quoted_line_must_match_a_whole_line_of_output():
    assert shows("heading\nbuy    $786   yes", "buy $786 ...")
    assert not shows("heading\nbuy    $787   yes", "buy $786 ...")
    assert not shows("do not buy $786", "buy $786")


def test_the_purchase_is_decided_in_the_quoted_words(node, tmp_path):
    """This repeats one step of the slow test below, so that a change of wording shows without that test."""
    start = next(index for index, (prose, _, _) in enumerate(BLOCKS) if "`decision.yml`" in prose)
    file, (prose, language, command), quoted = BLOCKS[start : start + 3]
    reader = Reader(tmp_path, node.env)
    for block in (file, (prose, language, command.replace(" --pdf memo.pdf", "")), quoted):
        reader.follow(*block)


@pytest.mark.slow
def test_the_tutorial_works_as_written(node, tmp_path):
    reader = Reader(tmp_path, node.env)
    for block in BLOCKS:
        reader.follow(*block)

    project = tmp_path / "my-report"
    first_page = BeautifulSoup((project / "_build/html/notebooks/overview.html").read_text(), "html.parser").article
    assert "published" in first_page.text
    assert "Show code" in first_page.text
    assert first_page.select("a[href$='.csv']")
    assert (project / "memo.pdf").read_bytes().startswith(b"%PDF")
    assert len(list(project.glob("results/local/runs/*/*/run.json"))) == 2
    assert len(node.events("start")) == 1
