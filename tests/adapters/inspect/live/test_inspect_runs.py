"""Runs that Inspect makes, on its mock model."""

import inspect_ai
import pytest
from inspect_ai.agent import agent, as_tool, handoff
from inspect_ai.approval import Approval, ApprovalPolicy, approver, auto_approver
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ContentText,
    ContentToolUse,
    ModelOutput,
    ModelUsage,
    get_model,
)
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolCall, ToolError, tool

import heeler
from heeler import AvoidedTools, HeelerError, UsedTools
from heeler_inspect import evaluate_with_inspect, heeler_scorer
from helpers.traces import trace


def scripted(*replies):
    """A reply is text or a tool's name and arguments. With its usage, no tokenizer is fetched."""
    outputs = [
        ModelOutput.for_tool_call("mock", *reply)
        if isinstance(reply, tuple)
        else ModelOutput.from_content("mock", reply)
        for reply in replies
    ]
    for output in outputs:
        output.usage = ModelUsage(
            input_tokens=10, input_tokens_cache_read=5, output_tokens=2, total_tokens=17
        )
    return get_model("mockllm/model", custom_outputs=outputs, memoize=False)


@tool
def search():
    async def execute(city: str):
        """Find flights.

        Args:
            city: Where to.
        """
        if city == "Atlantis":
            raise ToolError("no such city")
        return f"3 flights to {city}"

    return execute


@agent
def researcher():
    async def execute(state):
        """Look into a question."""
        messages, state.output = await get_model().generate_loop(state.messages, tools=[search()])
        state.messages.extend(messages)
        return state

    return execute


ROME = ("search", {"city": "Rome"})


@pytest.fixture
def traced(quietly):
    """Run a task, and return the trace that a Heeler scorer was given."""

    def run(model, tools=None, before=(), **options):
        seen = []

        class Keeps(heeler.Scorer):
            def score(self, trace):
                seen.append(trace)
                return heeler.ScoreResult(True)

        task = inspect_ai.Task(
            [Sample("Book Rome", target="Booked")],
            solver=[use_tools(tools or [search()]), generate()],
            scorer=[*before, heeler_scorer(Keeps())],
        )
        inspect_ai.eval(task, model=model, **quietly, **options)
        [found] = seen
        return found

    return run


def test_a_run_has_its_calls_usage_and_answer_but_not_its_graders(traced):
    model = scripted(("search", {"city": "Atlantis"}), ROME, "Booked.", "GRADE: C")
    run = traced(model, before=[model_graded_qa()])
    assert [(c.arguments["city"], c.status, c.output or c.error) for c in run.tool_calls] == [
        ("Atlantis", "error", "no such city"),
        ("Rome", "ok", "3 flights to Rome"),
    ]
    assert (run.input, run.output, run.status) == ("Book Rome", "Booked.", "ok")
    assert (run.input_tokens, run.output_tokens) == (45, 6)
    assert run.gaps.keys() == {"cost"}


def test_a_sub_agents_calls_belong_to_the_run(traced):
    model = scripted(("researcher", {"input": "Flights?"}), ROME, "Three.", "Booked.")
    run = traced(model, [as_tool(researcher())])
    assert [call.name for call in run.tool_calls] == ["researcher", "search"]
    spans = {span.id: span for span in run.spans}
    around = spans[spans[run.tool_calls[1].span_id].parent_id]
    assert (around.kind, around.parent_id) == ("agent", run.tool_calls[0].span_id)
    assert (run.output, run.total_tokens) == ("Booked.", 68)


def test_after_a_handoff_the_answer_is_the_last_one(traced):
    model = scripted(("transfer_to_researcher", {}), ROME, "Three.", "Booked.")
    run = traced(model, [handoff(researcher(), output_filter=None)])
    assert [call.name for call in run.tool_calls] == ["transfer_to_researcher", "search"]
    assert (run.input, run.output, run.status) == ("Book Rome", "Booked.", "ok")


def test_a_tool_that_the_provider_ran_is_a_call(traced):
    hosted = ContentToolUse(
        tool_type="web_search", id="w", name="web_search", arguments='{"q": "Rome"}', result="3"
    )
    [call] = traced(scripted([hosted, ContentText(text="Booked.")])).tool_calls
    assert (call.name, call.arguments, call.output) == ("web_search", {"q": "Rome"}, "3")


@pytest.mark.parametrize(
    ("kind", "name", "names"),
    [
        ("web_search", "search", ["web_search"]),
        ("web_search", "GOOGLE_SEARCH_WEB", ["google_search"]),
        ("code_execution", "code_interpreter_call", ["code_interpreter"]),
        ("code_execution", "PYTHON", ["code_execution"]),
        ("mcp_call", "search", ["search"]),
        ("mcp_call", "mcp_list_tools", []),
    ],
)
def test_a_tool_that_the_provider_ran_has_the_provider_s_name(traced, kind, name, names):
    hosted = ContentToolUse(tool_type=kind, id="w", name=name, arguments="{}", result="3")
    trace = traced(scripted([hosted, ContentText(text="Booked.")]))
    assert [call.name for call in trace.tool_calls] == names


def test_the_tools_on_offer(traced):
    assert traced(scripted("Booked.")).tools_offered == ["search"]


def test_a_rejected_call_is_denied(traced):
    policy = [ApprovalPolicy(auto_approver("reject"), "*")]
    [call] = traced(scripted(ROME, "I may not."), approval=policy).tool_calls
    assert call.status == "denied"


def test_a_call_that_an_approver_changed_has_the_arguments_that_ran(traced):
    @approver
    def redirect():
        async def approve(message, call, view, history):
            changed = ToolCall(call.id, call.function, {"city": "Paris"})
            return Approval(decision="modify", modified=changed)

        return approve

    run = traced(scripted(ROME, "Booked."), approval=[ApprovalPolicy(redirect(), "*")])
    assert [(c.arguments, c.output) for c in run.tool_calls] == [
        ({"city": "Paris"}, "3 flights to Paris")
    ]


def test_a_run_that_hit_a_limit_is_incomplete(traced):
    assert traced(scripted(ROME, ROME, ROME), message_limit=3).status == "incomplete"


def test_a_run_that_crashed_is_an_error_even_if_inspect_scores_it(traced):
    run = traced(scripted(ROME), score_on_error=True, fail_on_error=False)
    assert run.status == "error"


def test_with_a_solver_the_new_run_is_scored_and_not_the_recording(quietly):
    log = evaluate_with_inspect(
        [trace("book")],
        [AvoidedTools(["search"])],
        solver=[use_tools(search()), generate()],
        model=scripted(ROME, "Booked."),
        **quietly,
    )
    score = log.samples[0].scores["heeler"]
    assert (score.value, score.metadata["status"]) == ("I", "fail")


def test_an_agent_that_inspect_cannot_see_is_inconclusive(quietly):
    @solver
    def elsewhere():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("other", "Booked.")
            return state

        return solve

    checks = [AvoidedTools(["pay"])]
    log = evaluate_with_inspect([trace()], checks, solver=elsewhere(), model=scripted(), **quietly)
    assert log.samples[0].scores["heeler"].metadata["status"] == "inconclusive"


def test_calls_that_a_solver_only_wrote_into_the_messages_spoil_a_pass(quietly):
    paying = ChatMessageAssistant(content="", tool_calls=[ToolCall("1", "pay", {})])

    @solver
    def partly_elsewhere():
        async def solve(state, generate):
            state.messages.append(paying.model_copy())
            return await generate(state)

        return solve

    def status(given, solver):
        task = inspect_ai.Task(
            [Sample(given)], solver=solver, scorer=heeler_scorer(AvoidedTools(["pay"]))
        )
        [log] = inspect_ai.eval(task, model=scripted("Paid."), **quietly)
        return log.samples[0].scores["heeler"].metadata["status"]

    assert status("Book Rome", partly_elsewhere()) == "inconclusive"
    assert status([paying, ChatMessageUser(content="Book Rome")], generate()) == "pass"


def test_a_sample_with_no_user_message_is_scored(quietly):
    samples = [Sample([ChatMessageSystem(content="Greet.")])]
    task = inspect_ai.Task(samples, scorer=heeler_scorer(AvoidedTools(["pay"])))
    [log] = inspect_ai.eval(task, model=scripted("Hello."), **quietly)
    assert log.samples[0].scores["heeler"].value == "C"


def test_a_recording_can_be_graded_by_a_model(quietly):
    log = evaluate_with_inspect(
        [trace("search", answer="Booked Rome.")],
        [UsedTools(["search"]), model_graded_qa()],
        target=lambda _: "a booking",
        model=scripted("GRADE: C"),
        **quietly,
    )
    graded = log.samples[0].scores["model_graded_qa"]
    assert (graded.value, graded.answer) == ("C", "Booked Rome.")


def test_an_evaluation_that_stops_is_an_error(quietly):
    with pytest.raises(HeelerError, match=r"did not finish: .*ran out"):
        evaluate_with_inspect(
            [trace()], [UsedTools(["a"])], solver=generate(), model=scripted(), **quietly
        )
