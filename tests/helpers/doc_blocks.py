"""The code blocks of the manual, for the tests that run them."""

import ast
import asyncio
import os
import re
import subprocess
import sysconfig
import textwrap
from typing import NamedTuple

from helpers.traces import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"(?ms)^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1$")


class Block(NamedTuple):
    page: str
    language: str
    text: str


BLOCKS = [
    Block(page.relative_to(ROOT).as_posix(), language, textwrap.dedent(text))
    for page in PAGES
    for _, language, text in FENCED.findall(page.read_text("utf-8"))
]


def block(page, words):
    """Return the page's one block with these words.

    Give both as plain literals: test_examples_and_docs.py reads the calls, to know what is tested.
    """
    found = [each.text for each in BLOCKS if each.page == page and words in each.text]
    assert len(found) == 1, f"{page} has {len(found)} code blocks with {words!r}"
    return found[0]


def run_python(text, **given):
    """Run code that may await, given the names that a page leaves to its reader. Return all."""
    names = {"__name__": "docs", **given}
    code = compile(text, "<docs>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if waiting := eval(code, names):
        asyncio.run(waiting)
    return names


def run_shell(script):
    """Run each line, and return all that was printed. A line must succeed, unless it says not."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    options = {"env": {**os.environ, "PATH": path}, "capture_output": True, "text": True}
    printed, folder = "", "."
    for line in script.splitlines():
        if line.startswith("cd "):
            folder = line.removeprefix("cd ")
            continue
        done = subprocess.run(line, shell=True, check=False, cwd=folder, **options)
        fails = bool(re.search("# (exits 1|fails)", line))
        assert done.returncode == fails, f"{line}\n{done.stdout}{done.stderr}"
        printed += done.stdout
    return printed
