"""What the README and the docs show is what happens."""

import os
import re
import runpy
import shutil
import subprocess
import sysconfig

import pytest

import heeler
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = []
    for page in PAGES:
        texts = re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))
        found += [pytest.param(text, id=f"{page.stem}-{n}") for n, text in enumerate(texts, 1)]
    return found


@pytest.mark.parametrize("name", ["rag", "approval", "injection"])
def test_an_example_passes_its_good_runs_and_fails_every_bad_one(name):
    folder = ROOT / "examples" / name
    assert heeler.run_suite(folder).passed
    [case] = heeler.run_suite(folder, traces=folder / "bad.jsonl").cases
    assert {run.status for run in case.results} == {"fail"}


@pytest.mark.parametrize("text", blocks("console"))
def test_a_command_prints_what_the_page_shows(cli, text):
    shutil.copytree(ROOT / "examples", "examples")
    command, _, output = text.partition("\n")
    assert cli(*command.removeprefix("$ heeler ").split()).stdout == output


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_suite_in_the_docs_loads(write, text):
    assert heeler.load_suite(write("suite.yaml", text))


def test_the_scorer_page_has_every_scorer():
    page = (ROOT / "docs/scorers.md").read_text("utf-8")
    exported = {name: getattr(heeler, name) for name in heeler.__all__ if name != "Scorer"}
    scorers = [
        n for n, c in exported.items() if isinstance(c, type) and issubclass(c, heeler.Scorer)
    ]
    assert [name for name in scorers if f"`{name}(" not in page] == []


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"(?m)^python3 .*pytest.*$", (ROOT / "README.md").read_text("utf-8"))
    assert command in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("text", blocks("python"))
def test_python_in_the_docs_runs(write, text):
    shutil.copytree(ROOT / "examples", "examples")
    names = {"__name__": "docs"}
    exec(text, names)
    assert names.keys() - {"__name__", "__builtins__"}


def test_the_example_with_no_framework_runs(capsys):
    runpy.run_path(ROOT / "examples/frameworks/no_framework.py")
    assert "Return opened" in capsys.readouterr().out


def test_the_way_from_init_to_a_gate(write):
    page = (ROOT / "docs/ci.md").read_text("utf-8")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    shell = {"shell": True, "env": {**os.environ, "PATH": path}, "capture_output": True}
    for language, text in re.findall(r"(?ms)^```(sh|toml|text)\n(.*?)^```", page):
        if language == "toml":
            write("pyproject.toml", text)
        for command in text.splitlines() if language == "sh" else ():
            done = subprocess.run(command, **shell, text=True, check=False)
            assert done.returncode == command.endswith("exits 1"), done.stderr
        if language == "text":
            assert text in done.stdout
