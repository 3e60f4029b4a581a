"""What the README and the docs show is what happens."""

import inspect
import os
import re
import runpy
import shutil
import subprocess
import sysconfig

import pytest

import heeler
import heeler_monitor
from heeler._registry import entry_points
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCORERS = [
    name
    for name in heeler.__all__
    if isinstance(value := getattr(heeler, name), type) and heeler.Scorer in value.__mro__[1:]
]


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


@pytest.mark.parametrize("name", SCORERS)
def test_the_scorer_page_has_each_scorer_as_it_is(name):
    written = re.search(
        rf"(?m)^[|* ]*`{name}\(([^`\[]*)\)`", (ROOT / "docs/scorers.md").read_text("utf-8")
    )
    documented = inspect.signature(eval(f"lambda {written[1]}: None", {"re": re})).parameters
    actual = dict(inspect.signature(getattr(heeler, name)).parameters)
    del actual["optional"], actual["critical"]
    assert {n: (p.kind, p.default) for n, p in documented.items()} == {
        n: (p.kind, p.default) for n, p in actual.items()
    }


def test_the_scorer_page_has_no_scorer_that_is_gone():
    page = (ROOT / "docs/scorers.md").read_text("utf-8")
    assert set(re.findall(r"(?m)^\| `([A-Z]\w+)\(", page)) <= set(heeler.__all__)


def test_every_public_name_and_command_is_in_the_manual():
    pages = "".join((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("python", "scorers"))
    names = [*heeler.__all__, *heeler_monitor.__all__]
    assert [name for name in names if not re.search(rf"`{name}[`(]", pages)] == []
    commands = (ROOT / "docs/command-line.md").read_text("utf-8")
    assert [c for c in entry_points("commands") if not re.search(f"`(heeler )?{c}", commands)] == []


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("docs/*/*.md")], ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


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


def shell(command):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    options = {"env": {**os.environ, "PATH": path}, "capture_output": True, "text": True}
    return subprocess.run(command, shell=True, check=False, **options)


AGENT = """
    import heeler

    @heeler.span("find_policy", "tool")
    def find_policy(topic):
        return "Refunds are given within 30 days."

    @heeler.span("support", "agent")
    def reply(message):
        return find_policy("refund")
"""


def test_the_readmes_way_from_an_agent_to_a_gate(write):
    page = (ROOT / "README.md").read_text("utf-8").partition("## From an agent to a gate")[2]
    recording, commands = re.findall(r"(?ms)^```\w+\n(.*?)^```", page)
    exec(recording, runpy.run_path(write("app.py", AGENT)))
    for command in commands.splitlines():
        done = shell(command)
        assert done.returncode == 0, done.stderr
    write("app.py", AGENT.replace('find_policy("refund")', '"You have 90 days."'))
    done = shell(command)
    assert (done.returncode, "find_policy was not called" in done.stdout) == (1, True), done.stdout


@pytest.mark.parametrize("name", ["diagnosis", "files", "store"])
def test_the_commands_on_a_page_run(write, name):
    shutil.copytree(ROOT / "examples", "examples")
    scripts = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / f"docs/{name}.md").read_text("utf-8"))
    for command in "".join(scripts).splitlines():
        done = shell(command)
        assert done.returncode == command.endswith("exits 1"), done.stderr


def test_the_way_from_init_to_a_gate(write):
    page = (ROOT / "docs/ci.md").read_text("utf-8")
    for language, text in re.findall(r"(?ms)^```(sh|toml|text)\n(.*?)^```", page):
        if language == "toml":
            write("pyproject.toml", text)
        for command in text.splitlines() if language == "sh" else ():
            done = shell(command)
            assert done.returncode == command.endswith("exits 1"), done.stderr
        if language == "text":
            assert text in done.stdout
