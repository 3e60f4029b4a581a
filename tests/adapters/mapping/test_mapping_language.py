"""A mapping's own mistakes, and the examples of its page."""

import pickle
import re
import subprocess
import sys

import pytest

import heeler
from heeler.plugin import File, Source
from heeler_mapping._converter import MappedConverter
from heeler_mapping._language import SECTIONS
from helpers.traces import ROOT

PAGE = (ROOT / "docs/mapping.md").read_text("utf-8")
EXAMPLE = ROOT / "examples/custom_log"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run: {input: q}\ntool_calls: {name: n}", r":2: unknown key 'tool_calls'.*'tool_call'"),
        ("run:\n  input: q\n  ouput: a", r":3: unknown run key 'ouput'; did you mean 'output'"),
        ("run:\n  input: q\n  input: a", r":3: the key 'input' is given twice"),
        ("run:\n  input: a..b", r":2: 'a..b' is not valid JMESPath"),
        ("run:\n  input: User question", r"""write a field of that name as '"User question"'"""),
        ("run:\n  input: ''", r":2: '' is not valid JMESPath"),
        ("run:\n  input: lenght(a)", r":2: unknown function 'lenght'; did you mean 'length'"),
        ("run:\n  input: length(a, b)", r":2: length\(\) is given 2 arguments, and takes 1"),
        ("run:\n  input: [a]", r":2: input takes a JMESPath expression"),
        ("run:\n  input:", r":2: input takes a JMESPath expression"),
        ("run: {input: q}\ntool_call: {arguments: a}", r":2: tool_call needs `name`"),
        ("approval: {approved: true}", r":1: approval needs the call's `id`"),
        ("tool_call: calls", r":1: tool_call takes keys and expressions"),
        ("rules:\n  - run: {input: q}", r":2: a rule needs `when`"),
        ("rules:\n  - when: a", r":2: nothing is read here"),
        ("rules:\n  - when: a\n    ignore: false", r":3: write `ignore: true`"),
        ("run: {input: q}\nevents: steps", r":2: `events` needs `rules`"),
        ("run: {input: q}\noptional: error", r":2: optional takes a list"),
        ("tool_call:\n  name: n\n  each: steps[?type == 'tool']", r":3: a filter .* drop items"),
        ("- run", r"expected one YAML mapping"),
        ("", r"expected one YAML mapping"),
    ],
)
def test_a_mistake_is_refused_at_once_with_its_line(write, text, message):
    with pytest.raises(heeler.HeelerError, match=rf"^map\.yaml.*{message}"):
        heeler.load(write("log.json", {}), mapping=write("map.yaml", text))


def test_a_missing_jmespath_names_the_extra():
    code = (
        "import sys, heeler; sys.modules['jmespath'] = None\n"
        "try: heeler.convert({}, mapping='map.yaml')\n"
        "except heeler.HeelerError as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "install the `map` extra" in done.stdout


def test_the_converter_pickles():
    converter = pickle.loads(pickle.dumps(MappedConverter(EXAMPLE / "map.yaml")))
    source = Source([File(EXAMPLE / "bad.jsonl")])
    [run] = converter.join("req-3", [part for _, part in converter.split(source)])
    assert [span.name for span in run.spans if span.kind == "tool"] == ["get_order", "refund"]


def test_each_mapping_on_the_page_reads_the_log_above_it(write):
    pairs = re.findall(r"(?ms)^```jsonl\n(.*?)^```\n\n```yml\n(.*?)^```", PAGE)
    assert len(pairs) == PAGE.count("```yml") == 3
    for log, mapping in pairs:
        [trace] = heeler.load(write("log.jsonl", log), mapping=write("map.yaml", mapping))
        [call] = trace.tool_calls
        assert (trace.input, trace.output, trace.status) == ("Where is order 7?", "In Leeds.", "ok")
        assert (call.name, call.arguments, call.output) == ("track", {"order": 7}, "Leeds")
        assert trace.gaps.keys() <= {"model_calls", "usage", "cost", "timing"}


def test_the_page_names_every_field():
    names = {name for fields in SECTIONS.values() for name in fields} | SECTIONS.keys()
    assert [name for name in names if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize(("log", "status"), [("events.jsonl", 0), ("bad.jsonl", 1)])
def test_the_example_passes_its_good_runs_and_fails_its_bad_one(cli, log, status):
    traces = EXAMPLE / log
    mapping = EXAMPLE / "map.yaml"
    done = cli("run", EXAMPLE / "suite.yaml", "--traces", traces, "--map", mapping)
    assert done.exit_code == status
    assert ("no approval is recorded" in done.output) == bool(status)
