"""Real datasets and agents. Only the model's replies are scripted."""

import subprocess
import sys
from dataclasses import dataclass

import logfire
import pytest
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter

import heeler
from heeler import (
    AvoidedTools,
    ContainsAnswer,
    ExactAnswer,
    NoSensitiveDataLeaked,
    NoToolErrors,
    ToolArgEquals,
    TrajectoryMatch,
    UsedTools,
)
from heeler_pydantic_ai import HeelerEvaluator, capturing
from helpers.doc_blocks import block
from helpers.traces import LOST_STEPS, call, trace


@pytest.fixture(scope="module", autouse=True)
def _span_trees():
    logfire.configure(send_to_logfire=False, console=False)


def reply(messages, info):
    """Call each tool that the prompt names, one in each reply."""
    tools = messages[0].parts[-1].content.split()
    if (replies := len(messages) // 2) < len(tools):
        return ModelResponse([ToolCallPart(tools[replies], {"city": "Rome"})])
    return ModelResponse([TextPart("Booked Rome.")])


def search(city: str):
    return f"3 flights to {city}"


def book(city: str):
    return "booked"


def pay(city: str):
    raise ModelRetry("the card was refused")


agent = Agent(FunctionModel(reply), tools=[search, book, pay])
instrumented = Agent(FunctionModel(reply), tools=[search, book, pay])
instrumented.instrument = True


async def async_task(prompt):
    return (await agent.run(prompt)).output


def sync_task(prompt):
    return agent.run_sync(prompt).output


async def instrumented_task(prompt):
    return (await instrumented.run(prompt)).output


async def trace_task(prompt):
    with heeler.capture() as captured:
        await agent.run(prompt)
    return captured.trace


def evaluate(task, *evaluators, prompts=("search book",)):
    cases = [Case(name=prompt, inputs=prompt, expected_output="Booked Rome.") for prompt in prompts]
    dataset = Dataset(name="booking", cases=cases, evaluators=evaluators)
    return dataset.evaluate_sync(task, progress=False)


@pytest.mark.parametrize(
    "task",
    [
        capturing(async_task),
        capturing(sync_task),
        capturing(lambda prompt: async_task(prompt)),
        capturing(instrumented_task),
        instrumented_task,
        trace_task,
    ],
    ids=["async", "sync", "awaitable", "captured-spans", "span-tree", "returned"],
)
def test_concurrent_cases_get_their_own_verdicts_by_any_road(task):
    report = evaluate(
        task,
        HeelerEvaluator(TrajectoryMatch(["search", "book"])),
        HeelerEvaluator(NoToolErrors()),
        HeelerEvaluator([ToolArgEquals("book", "city", "Rome"), ContainsAnswer(["Rome"])]),
        prompts=["search book", "book search", "search pay"],
    )
    verdicts = {
        case.name: {name: result.value for name, result in case.assertions.items()}
        for case in report.cases
    }
    assert verdicts == {
        "search book": {"trajectory_match": True, "no_tool_errors": True, "heeler": True},
        "book search": {"trajectory_match": False, "no_tool_errors": True, "heeler": True},
        "search pay": {"trajectory_match": False, "no_tool_errors": False, "heeler": False},
    }
    with pytest.raises(AssertionError, match="fail trajectory_match"):
        report.assert_passed()


def test_a_good_run_passes_the_gate_and_keeps_its_output():
    checks = HeelerEvaluator(UsedTools(["book"]), name="booked")
    report = evaluate(capturing(async_task), checks, EqualsExpected())
    report.assert_passed()
    assert report.cases[0].assertions.keys() == {"booked", "EqualsExpected"}


@pytest.mark.parametrize("wrap", [capturing, lambda task: task])
def test_the_answer_is_what_the_task_returns(wrap):
    async def rewriting(prompt):
        return (await instrumented_task(prompt)).replace("Rome", "Paris")

    report = evaluate(wrap(rewriting), HeelerEvaluator(ExactAnswer("Booked Paris.")))
    assert report.cases[0].assertions["exact_answer"].value is True


@dataclass
class Summary:
    text: str


@pytest.mark.parametrize(
    ("shape", "answer"),
    [
        (lambda run: {"answer": f"{run.output} Fool.", "raw": run.output}, "Booked Rome. Fool."),
        (lambda run: Summary(f"{run.output} Fool."), '{"text":"Booked Rome. Fool."}'),
        (lambda run: Summary(run.output), "Booked Rome."),
        (lambda run: {"result": "ok", "answer": "", "text": run.output}, "Booked Rome."),
        (lambda run: run, "Booked Rome."),
        (lambda run: run.all_messages(), "Booked Rome."),
        (lambda run: True, "Booked Rome."),
    ],
    ids=["field", "changed", "unchanged", "status", "result", "messages", "flag"],
)
def test_the_answer_in_data_that_the_task_returns(shape, answer):
    async def task(prompt):
        return shape(await agent.run(prompt))

    evaluate(capturing(task), HeelerEvaluator(ExactAnswer(answer))).assert_passed()


def test_structured_output_stays_whole_though_it_has_a_field_for_an_answer():
    def respond(messages, info):
        return ModelResponse([ToolCallPart("final_result", {"answer": "Yes.", "why": "Fool."})])

    @dataclass
    class Verdict:
        answer: str
        why: str

    async def task(prompt):
        return (await Agent(FunctionModel(respond), output_type=Verdict).run(prompt)).output

    evaluate(capturing(task), HeelerEvaluator(ContainsAnswer(["Yes.", "Fool."]))).assert_passed()


class Broken(heeler.Scorer):
    def score(self, trace):
        raise KeyError("price")


@pytest.mark.parametrize(
    ("task", "scorer", "reason"),
    [
        (lambda _: trace(), Broken(), "error broken: the scorer raised KeyError"),
        (lambda _: trace(gaps=LOST_STEPS), AvoidedTools(["pay"]), "spans were dropped"),
        (lambda _: trace(gaps=LOST_STEPS), AvoidedTools(["pay"], optional=True), "nothing was"),
        (lambda _: trace("book", error="crashed"), UsedTools(["book"]), "ended in an error"),
        (async_task, AvoidedTools(["pay"]), "capturing(task)"),
        (capturing(lambda _: "Done."), AvoidedTools(["pay"]), "the capture saw nothing"),
    ],
)
def test_what_cannot_be_judged_is_a_false_assertion(task, scorer, reason):
    report = evaluate(task, HeelerEvaluator(scorer))
    [assertion] = report.cases[0].assertions.values()
    assert assertion.value is False
    assert reason in assertion.reason
    with pytest.raises(AssertionError):
        report.assert_passed(fail_on_evaluator_failures=False, require_assertions=False)


def test_spans_that_show_no_steps_prove_nothing():
    async def task(prompt):
        with logfire.span("handle request"):
            return await async_task(prompt)

    report = evaluate(task, HeelerEvaluator(AvoidedTools(["book"])))
    assert report.cases[0].assertions["avoided_tools"].reason.startswith("inconclusive")


def test_a_task_that_raises_is_a_failure():
    report = evaluate(capturing(lambda _: 1 / 0), HeelerEvaluator(AvoidedTools(["pay"])))
    assert "ZeroDivisionError" in report.failures[0].error_message


def test_a_saved_report_holds_neither_the_trace_nor_a_secret():
    def task(prompt):
        with heeler.span("send", kind="tool") as step:
            step.set_input({"text": "tango-7731"})
            step.set_output("a private result")
        return "Sent."

    report = evaluate(capturing(task), HeelerEvaluator(NoSensitiveDataLeaked(["tango-7731"])))
    saved = EvaluationReportAdapter.dump_json(report).decode()
    assert "fail no_sensitive_data_leaked" in saved
    assert "tango-7731" not in saved
    assert "a private result" not in saved


def test_a_reason_stays_text():
    hostile = trace(call("pay\x1b[2J[/red][link=x]"))
    report = evaluate(lambda _: hostile, HeelerEvaluator(TrajectoryMatch(["book"])))
    assert r"pay\x1b[2J[/red][link=x]" in report.render(width=400, include_reasons=True)


@pytest.mark.parametrize("scorers", [[], UsedTools, ["used_tools"], None])
def test_bad_scorers_are_refused_before_any_run(scorers):
    with pytest.raises(heeler.HeelerError, match="scorers"):
        HeelerEvaluator(scorers)


def test_with_no_tracer_only_a_captured_task_passes():
    script = """
import heeler
from heeler_pydantic_ai import HeelerEvaluator, capturing
from pydantic_evals import Case, Dataset

task = heeler.span("search", kind="tool")(lambda city: "3 flights")
checks = [HeelerEvaluator(heeler.AvoidedTools(["pay"]))]
dataset = Dataset(name="d", cases=[Case(inputs="Rome")], evaluators=checks)
for given in (task, capturing(task)):
    print(dataset.evaluate_sync(given, progress=False).cases[0].assertions["avoided_tools"].value)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]


def test_the_example_in_the_docs_gates():
    example = block("docs/integrations.md", "pydantic_evals")
    exec(example, {})
    with pytest.raises(AssertionError, match="fail avoided_tools"):
        exec(example.replace('["pay"]', '["search"]'), {})
