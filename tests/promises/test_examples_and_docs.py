"""What the README and the docs show is what happens."""

import inspect
import json
import re
import runpy
import shutil
import tomllib

import pytest

import heeler
import heeler_monitor
from heeler._registry import entry_points
from helpers.doc_blocks import BLOCKS, PAGES, block, run_python, run_shell
from helpers.traces import ROOT

SCORERS = [
    name
    for name in heeler.__all__
    if isinstance(value := getattr(heeler, name), type) and heeler.Scorer in value.__mro__[1:]
]


# Blocks that some test picks out, to run them with the framework or the names that they need.
CLAIMED = {
    block(page, words)
    for path in ROOT.glob("tests/**/test_*.py")
    for page, words in re.findall(r'\bblock\("([^"]+)", "([^"]+)"\)', path.read_text("utf-8"))
}


def blocks(language, but=()):
    found = [each for each in BLOCKS if each.language == language and each.text not in but]
    return [pytest.param(each.text, id=each.page) for each in found]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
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


@pytest.mark.parametrize("text", blocks("python", but=CLAIMED))
def test_python_in_the_docs_runs(write, text):
    shutil.copytree(ROOT / "examples", "examples")
    assert run_python(text).keys() - {"__name__", "__builtins__"}


def test_the_example_with_no_framework_runs(capsys):
    runpy.run_path(ROOT / "examples/frameworks/no_framework.py")
    assert "Return opened" in capsys.readouterr().out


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
    run_python(block("README.md", "heeler.capture()"), **runpy.run_path(write("app.py", AGENT)))
    commands = block("README.md", "heeler suggest")
    run_shell(commands)
    write("app.py", AGENT.replace('find_policy("refund")', '"You have 90 days."'))
    assert "find_policy was not called" in run_shell(f"{commands.splitlines()[-1]}  # exits 1")


def test_the_readmes_way_to_a_gate_with_no_key(write):
    write("app.py", AGENT)
    write(
        "evals/refund.yaml", {"id": "a", "input": "Hi", "asserts": [{"kind": "answer_not_empty"}]}
    )
    record, replay = block("README.md", "--mode record").splitlines()
    run_shell(record)
    write("app.py", AGENT.replace('return "Refunds', 'raise SystemExit("It ran")  # "'))
    run_shell(replay)
    write("app.py", AGENT.replace('find_policy("refund")', 'find_policy("returns")'))
    assert "+ returns" in run_shell(f"{replay}  # exits 1")


@pytest.mark.parametrize(
    "page", ["examples/README", "docs/diagnosis", "docs/files", "docs/mapping", "docs/store"]
)
def test_the_commands_on_a_page_run(write, page):
    shutil.copytree(ROOT / "examples", "examples")
    script = "".join(each.text for each in BLOCKS if each[:2] == (f"{page}.md", "sh"))
    assert "heeler " in script
    run_shell(script)


def test_the_way_from_init_to_a_gate(write):
    for _, language, text in (each for each in BLOCKS if each.page == "docs/ci.md"):
        if language == "toml":
            write("pyproject.toml", text)
        elif language == "sh":
            printed = run_shell(text)
        elif language == "text":
            assert text in printed


def test_the_converter_on_the_plugins_page_is_found_by_its_entry_point(write, monkeypatch):
    write("site/my_package.py", block("docs/plugins.md", "class JobLog"))
    project = tomllib.loads(block("docs/plugins.md", "entry-points"))["project"]
    [(group, points)] = project["entry-points"].items()
    lines = [f"[{group}]", *map("=".join, points.items())]
    write("site/my_package-1.dist-info/METADATA", "Name: my-package\nVersion: 1\n")
    write("site/my_package-1.dist-info/entry_points.txt", "\n".join(lines))
    write("jobs.jsonl", block("docs/plugins.md", "In Leeds."))
    monkeypatch.setenv("PYTHONPATH", "site")
    trace = json.loads(run_shell("heeler convert jobs.jsonl"))
    assert (trace["output"], trace["tool_calls"][0]["arguments"]) == ("In Leeds.", {"order": 7})
