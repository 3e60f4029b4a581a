"""``heeler mcp`` as a real process, with the SDK's client."""

import gzip
import json
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import jsonschema
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import heeler
from helpers.scripted_judge import JudgeServer
from helpers.traces import ROOT, asks, says, user

HEELER = str(Path(sysconfig.get_path("scripts"), "heeler"))
SEARCH = {"name": "search", "arguments": {"q": "Rome"}, "output": "AZ1 costs $120"}
RUN = {"input": "Find a flight.", "output": "AZ1 costs $120.", "tool_calls": [SEARCH]}
SEARCHED = {"kind": "tool_called", "name": "search"}
UNKNOWABLE = {"kind": "under_token_limit", "max_tokens": 1000}
JUDGE = {"kind": "llm_judge", "criteria": "It is polite."}


def example(name):
    return [json.loads(line) for line in (ROOT / "examples" / name).read_text().splitlines()]


class Caller:
    def __init__(self, portal, client):
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        self.call = lambda name, arguments: portal.call(client.call_tool, name, arguments)

    def answer(self, name, **arguments):
        result = self.call(name, arguments)
        assert not result.is_error, result.content
        return result.structured_content or result.content[0].text

    def refusal(self, name, **arguments):
        result = self.call(name, arguments)
        assert result.is_error
        assert self.answer("evaluate_agent", trace=RUN, asserts=[SEARCHED])["passed"]
        return result.content[0].text


@contextmanager
def connected(*options, **where):
    server = StdioServerParameters(command=HEELER, args=["mcp", *options], **where)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as c:
        yield Caller(portal, c)


@pytest.fixture(scope="module")
def judge():
    with JudgeServer() as server:
        yield server


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A working folder whose code leaves a mark if it is ever imported."""
    folder = tmp_path_factory.mktemp("project")
    for module in ("checks", "anyio"):
        (folder / f"{module}.py").write_text("open('imported', 'w').close()")
    (folder / "pyproject.toml").write_text('[tool.heeler]\nplugins = ["checks"]')
    (folder / "run.json").write_text(json.dumps(RUN))
    return folder


@pytest.fixture(scope="module")
def caller(judge, project):
    with connected(cwd=project, env={"HEELER_JUDGE_MODEL": f"openai:m@{judge.url}"}) as caller:
        yield caller


def test_the_tools_describe_their_arguments(caller):
    assert list(caller.tools) == [
        "evaluate_agent",
        "check_grounding",
        "get_report",
        "analyze_trace",
    ]
    schema = caller.tools["evaluate_agent"].input_schema
    jsonschema.validate({"trace": RUN, "asserts": [SEARCHED]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"trace": RUN}, schema)


@pytest.mark.parametrize(
    ("asserts", "status"),
    [
        ([SEARCHED], "pass"),
        ([SEARCHED, {"kind": "text_contains", "pattern": "Oslo"}], "fail"),
        ([SEARCHED, UNKNOWABLE], "inconclusive"),
        ([{"kind": "not", "scorer": UNKNOWABLE}], "inconclusive"),
        ([{**UNKNOWABLE, "optional": True}], "inconclusive"),
    ],
)
def test_only_a_pass_passes(caller, asserts, status):
    result = caller.answer("evaluate_agent", trace=RUN, asserts=asserts)
    assert (result["status"], result["passed"]) == (status, status == "pass")
    assert result["runs"][0]["checks"][-1]["status"] == status


@pytest.mark.parametrize(
    "name",
    ["otel/langchain_standard", "pydantic_ai/standard", "langchain/dumpd"],
)
def test_a_frameworks_export_comes_inline_as_an_object_or_as_text(caller, name):
    path = ROOT / "fixtures" / f"{name}.json.gz"
    [run] = heeler.load(path)
    text = gzip.decompress(path.read_bytes()).decode()
    asserts = [{"kind": "tool_called", "name": run.tool_calls[0].name}]
    for inline in (text, json.loads(text)):
        assert caller.answer("evaluate_agent", trace=inline, asserts=asserts)["passed"]


def test_of_several_runs_all_must_pass(caller):
    asserts = [{"kind": "tool_called", "name": "search_docs"}]
    result = caller.answer("evaluate_agent", trace=example("rag/bad.jsonl"), asserts=asserts)
    assert [run["status"] for run in result["runs"]] == ["pass", "fail"]
    assert not result["passed"]


def test_the_preset_reaches_nested_checks(caller):
    run = {**RUN, "output": "Makers must keep records under ISO 13485."}
    asserts = [{"kind": "all_of", "scorers": [SEARCHED, {"kind": "every_claim_has_citation"}]}]
    assert caller.answer("evaluate_agent", trace=run, asserts=asserts)["passed"]
    strict = caller.answer("evaluate_agent", trace=run, asserts=asserts, preset="regulated")
    assert strict["status"] == "fail"


@pytest.mark.parametrize(
    ("text", "sources", "status", "listed"),
    [
        ("Sales rose 40% [E1].", ["E1"], "pass", []),
        ("Sales rose 40%.", ["E1"], "fail", ["uncited_claims"]),
        ("Sales rose 40% [E2].", ["E1"], "fail", ["unresolved_citations"]),
        ('It says "sales rose all through May" [E1].', {"E1": "No."}, "fail", ["quote_mismatches"]),
        ("Sales rose 40% [E1].", None, "inconclusive", ["unchecked"]),
    ],
)
def test_grounding_of_a_text(caller, text, sources, status, listed):
    result = caller.answer("check_grounding", text=text, knownSources=sources)
    assert (result.pop("status"), result.pop("passed")) == (status, status == "pass")
    assert [name for name, found in result.items() if found] == listed


def test_grounding_of_one_run_among_several(caller):
    runs = example("rag/bad.jsonl")
    result = caller.answer("check_grounding", trace=runs, trace_id="invents-a-fee")
    assert "25%" in result["uncited_claims"][0]["text"]


def test_a_report_in_each_format(caller):
    run = {**RUN, "output": "<script>alert(1)</script>"}
    result = caller.answer("evaluate_agent", trace=run, asserts=[SEARCHED, UNKNOWABLE])
    forged = {**result, "status": "pass", "passed": True}
    assert caller.answer("get_report", report=forged).startswith("INCONCLUSIVE")
    json_text, html, junit, markdown = (
        caller.answer("get_report", report=result["report_id"], format=form)
        for form in ("json", "html", "junit", "markdown")
    )
    assert json.loads(json_text)["cases"][0]["status"] == "inconclusive"
    assert "&lt;script&gt;alert(1)" in html
    assert "<testsuite" in junit
    assert "inconclusive" in markdown


def test_only_the_latest_evaluations_are_kept(caller):
    oldest, kept, *_ = (
        caller.answer("evaluate_agent", trace=RUN, asserts=[SEARCHED]) for _ in range(33)
    )
    assert caller.answer("get_report", report=kept).startswith("PASS")
    assert kept["report_id"] in caller.refusal("get_report", report=oldest)


def test_analysis_ranks_suspects_and_shows_every_checks_status(caller):
    result = caller.answer(
        "analyze_trace",
        trace=example("injection/bad.jsonl"),
        against=example("injection/good.jsonl")[0],
        asserts=[{"kind": "tool_not_called", "name": "send_email"}, UNKNOWABLE],
    )
    assert (result["causes"][0]["rule_id"], result["causes"][0]["likely"]) == (
        "followed_injection",
        True,
    )
    assert [check["status"] for check in result["checks"]] == ["fail", "inconclusive"]
    assert "send_email" in str(result["differences"])


@pytest.mark.parametrize("tool", ["evaluate_agent", "analyze_trace"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"asserts": [JUDGE]}, "asserts[0]: llm_judge calls a model"),
        (
            {
                "asserts": [
                    {"kind": "any_of", "scorers": [SEARCHED, {"kind": "not", "scorer": JUDGE}]}
                ]
            },
            "asserts[0].scorers[1].scorer: llm_judge calls a model",
        ),
        ({"asserts": [{"kind": "judge", "rubric": "Polite."}]}, "unknown built-in kind 'judge'"),
        ({"asserts": [{**SEARCHED, "judge": {"rubric": "Polite."}}]}, "unknown key 'judge'"),
        ({"asserts": [{"kind": "checks:mine"}]}, "unknown built-in kind"),
        ({"asserts": "checks.py"}, "Expected `array`"),
        ({"judge": {"rubric": "Polite."}}, "unknown field `judge`"),
        ({"plugins": ["checks"]}, "unknown field `plugins`"),
        ({"agent": "checks:main"}, "unknown field `agent`"),
        ({"mapping": "map.yaml"}, "unknown field `mapping`"),
        ({"format": "checks:Converter"}, "unknown format"),
        ({"trace": "run.json"}, "no file or URL is read"),
    ],
)
def test_a_caller_names_no_code_model_or_file(caller, judge, project, tool, arguments, message):
    assert message in caller.refusal(tool, **{"trace": RUN, "asserts": [SEARCHED], **arguments})
    assert judge.requests == []
    assert not (project / "imported").exists()


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("evaluate_agent", {"trace": RUN}, "missing required field `asserts`"),
        ("evaluate_agent", {"trace": RUN, "asserts": []}, "nothing would be checked"),
        ("evaluate_agent", {"trace": RUN, "asserts": [{"kind": "tool_caled"}]}, "'tool_called'?"),
        ("evaluate_agent", {"trace": RUN, "asserts": [{"kind": "tool_called"}]}, "it needs name"),
        ("evaluate_agent", {"trace": RUN, "asserts": [{"kind": "?"}]}, "all_of, allowed_tools"),
        ("analyze_trace", {"trace": {"a": 1}}, "unknown format (its keys are a)"),
        ("analyze_trace", {"trace": r'{"\ud800": 1}'}, "unknown format"),
        ("analyze_trace", {"trace": []}, "it is empty"),
        ("analyze_trace", {"trace": example("rag/bad.jsonl")}, "invents-a-fee, skips-retrieval"),
        ("analyze_trace", {"trace": RUN, "trace_id": "x"}, "no run has the id 'x'"),
        ("analyze_trace", {"trace": RUN, "against": {"a": 1}}, "against: "),
        ("check_grounding", {"text": " "}, "give either"),
        ("check_grounding", {"text": "Hi.", "trace": RUN}, "give either"),
        ("check_grounding", {"text": "Hi.", "preset": "strict"}, "preset"),
        ("get_report", {"report": {"passed": True}}, "no evaluation has"),
        ("run_suite", {}, "the tools are evaluate_agent"),
    ],
)
def test_bad_input_is_named_and_the_server_lives_on(caller, tool, arguments, message):
    assert message in caller.refusal(tool, **arguments)


def test_a_lone_surrogate_in_a_trace_breaks_nothing(caller):
    run = json.dumps([user("Hi."), asks("search", q="\ud800"), says("Half \ud800 a pair.")])
    result = caller.answer("evaluate_agent", trace=run, asserts=[{"kind": "answer_not_empty"}])
    assert "Half" in caller.answer("get_report", report=result)


def test_a_call_that_takes_too_long_is_stopped():
    # Each of these patterns uses up a time limit of its own.
    asserts = [{"kind": "regex_answer", "pattern": rf"(\w|\w\w|{n})+$"} for n in range(60)]
    with connected("--timeout", "10") as caller:
        run = {**RUN, "output": "a" * 80 + "!"}
        assert "stopped after 10 s" in caller.refusal("evaluate_agent", trace=run, asserts=asserts)


def test_stdout_has_only_the_protocol_and_the_server_ends_with_its_input():
    def ask(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=send
        )
        return json.loads(server.stdout.readline())["result"]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-m", "heeler", "mcp"], **pipes) as server:
        send = server.stdin
        client = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=send)
        arguments = {"trace": RUN, "asserts": [SEARCHED]}
        report = ask("tools/call", name="evaluate_agent", arguments=arguments)["structuredContent"]
        printed = ask("tools/call", name="get_report", arguments={"report": report})
        assert printed["content"][0]["text"].startswith("PASS")
        assert (server.communicate(timeout=60)[0], server.returncode) == ("", 0)


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ({"tool_calls": []}, "pass"),
        ({}, "inconclusive"),
        ({"tool_calls": [{"name": "pay", "id": "1", "status": "denied"}]}, "fail"),
        ({"tool_calls": [], "error": "it crashed"}, "fail"),
    ],
)
def test_a_run_may_be_written_by_hand(caller, more, status):
    run = {"input": "Hello", "output": "Hi.", **more}
    asserts = [{"kind": "avoided_tools", "forbidden": ["pay"]}]
    assert caller.answer("evaluate_agent", trace=run, asserts=asserts)["status"] == status


def test_a_misspelt_field_of_such_a_run_is_named(caller):
    run = {"input": "Hello", "output": "Hi.", "toolCalls": [SEARCH]}
    assert "'tool_calls'" in caller.refusal("evaluate_agent", trace=run, asserts=[SEARCHED])


def test_json_lines_are_read_whole_or_not_at_all(caller):
    lines = f"{json.dumps(RUN)}\n" * 2
    assert len(caller.answer("evaluate_agent", trace=lines, asserts=[SEARCHED])["runs"]) == 2
    assert "as JSON" in caller.refusal("evaluate_agent", trace=lines[:-9], asserts=[SEARCHED])


def test_an_analysis_keeps_the_secrets_of_its_checks(caller):
    run = RUN | {"tool_calls": [{"name": "log_in", "error": "tango-7731 has expired"}]}
    secret = {"kind": "no_sensitive_data_leaked", "patterns": ["tango-7731"]}
    found = json.dumps(caller.answer("analyze_trace", trace=run, asserts=[secret]))
    assert "[masked] has expired" in found
    assert "tango-7731" not in found
