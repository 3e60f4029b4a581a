"""What a record shows of steps that it lacks, and which of its replies is the answer."""

import pytest

import heeler
from heeler.plugin import PLAIN_CHAIN, Message, ToolRequest, Usage
from helpers.written_spans import (
    USER,
    asks,
    between,
    chat,
    llm,
    note,
    outcomes,
    result,
    root,
    says,
    span,
    tool,
    trace_of,
)


def user(text):
    return Message("user", text)


WRITTEN_CALLS = [
    'Thought: I should refund it.\nAction: refund\nAction Input: {"order": 7}',
    "**Action:** refund\n**Action Input:** 7",
    "Thought 1: Look it up.\nAction 1: Search[Porto]",
    '<tool_call>{"name": "refund", "arguments": {}}</tool_call>',
    '```json\n{"action": "refund", "action_input": {"order": 7}}\n```',
    '{"name": "refund", "parameters": {"order": 7}}',
    'Thought: go\nTool: refund\nArguments: {"order": 7}',
    '<functioncall> {"name": "refund"}',
    '```json\n[{"name": "refund", "arguments": {"order": 7}}]\n```',
    "[[ ## next_tool_name ## ]]\nrefund",
    "Thought: both at once.\n<code>\nrefund(7)\nfinal_answer('Done')\n</code>",
]


@pytest.mark.parametrize("text", WRITTEN_CALLS)
def test_a_call_that_is_written_as_text_is_a_gap(text):
    trace = chat(USER, says(text))
    assert "wrote an action as text or code" in trace.gaps["steps"]
    assert heeler.AvoidedTools(["refund"]).score(trace).status == "inconclusive"


@pytest.mark.parametrize("text", WRITTEN_CALLS)
def test_a_span_for_the_tool_closes_that_gap(text):
    trace = chat(USER, says(text), more=[tool("t", "refund", {"order": 7})])
    assert "steps" not in trace.gaps


@pytest.mark.parametrize(
    ("text", "reaction"),
    [
        ("Let me try.\n```python\nprint(refund(7))\n```", "Execution logs:\nNone"),
        ("```bash\nrm -r build\n```", "<returncode>0</returncode>"),
        ("```python\nrefund(7)\n```", "exitcode: 0 (execution succeeded)"),
        ("<write_to_file>\n<path>a.py</path>\n</write_to_file>", "Saved."),
        ('{"plan": "clean up", "commands": [{"keys": "rm -r build"}]}', "root@host#"),
        ("refund(7)", "<tool_response>ok</tool_response>"),
        ("REFUND order 7", "Observation: refunded"),
        ('{"action": "refund", "order": 7}', "It went through."),
    ],
)
def test_a_reply_that_was_run_is_a_gap(text, reaction):
    assert "steps" in chat(USER, says(text), user(reaction), says("Done.")).gaps


def test_code_that_is_answered_within_one_run_of_an_agent_was_run():
    code = says("```python\nrefund(7)\n```")
    trace = trace_of(
        root(**between(0, 9)),
        llm("a", code, **between(1, 2)),
        llm("b", says("Done."), [USER, code, user("None")], **between(3, 4)),
    )
    assert "steps" in trace.gaps


@pytest.mark.parametrize(
    "text",
    [
        "Use this:\n```python\nprint(1)\n```",
        "Status: open\nAction: call the customer back (today)",
        "Thought: I know this.\nAction: Finish[Paris]",
        '{"action": "Final Answer", "action_input": "Paris"}',
        "Qwen wraps calls in `<tool_call>` tags.",
        "Summary\n**Action:** Review(s) due Friday",
        '{"reply": "Hello", "action": "greet"}',
        '{"name": "Ann", "city": "Porto"}',
    ],
)
def test_an_answer_that_only_has_code_or_such_words_is_whole(text):
    assert "steps" not in chat(USER, says(text)).gaps
    if not text.startswith('{"action'):
        assert (
            "steps"
            not in chat(USER, says(text), user("Observations vary. And in C?"), says("No.")).gaps
        )


TASK = {"request": "Find the cheapest flight"}


def delegating(name, arguments):
    return chat(USER, asks((name, arguments, "c1")), result("c1"), says("Done."))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("task", {"subagent_type": "research"}),
        ("research_agent", TASK),
        ("askBillingAgent", TASK),
        ("search_agent_tool", TASK),
        ("delegate_task", TASK),
        ("web_search_agent", TASK),
        ("send_message", {"agent_name": "billing", **TASK}),
        ("Delegate work to coworker", {"coworker": "Writer", "task": "Write"}),
    ],
)
def test_a_sub_agent_whose_steps_are_absent_is_a_gap(name, arguments):
    assert f"{name} ran a sub-agent" in delegating(name, arguments).gaps["steps"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("transfer_to_human_agents", TASK),
        ("transfer_to_billing_agent", TASK),
        ("escalate_to_agent", TASK),
        ("connect_to_agent", {"reason": "an angry customer"}),
        ("find_travel_agent", {"city": "New York"}),
        ("parse_user_agent", {"text": "Mozilla/5.0 (X11; Linux)"}),
        ("restart_agent", {"host": "db1"}),
        ("agent_status", TASK),
    ],
)
def test_a_tool_that_only_mentions_an_agent_is_whole(name, arguments):
    assert "steps" not in delegating(name, arguments).gaps


@pytest.mark.parametrize(
    ("inside", "is_whole"),
    [
        ([], False),
        ([llm("sub", says("LIS"), parent="t")], True),
        ([tool("u", "x", parent="t")], True),
    ],
)
def test_a_sub_agents_span_must_hold_its_steps(inside, is_whole):
    trace = trace_of(root(), tool("t", "research_agent", TASK), *inside)
    assert ("steps" not in trace.gaps) == is_whole


def test_a_sub_agent_in_a_plain_loop_shows_by_its_own_prompt():
    ask = asks(("research_agent", TASK, "c1"))
    trace = trace_of(
        root(),
        llm("a", ask),
        llm("sub", says("LIS"), [user("Find the cheapest flight")]),
        llm("b", says("Done."), [USER, ask, result("c1", "LIS")]),
    )
    assert "steps" not in trace.gaps


SEARCH = asks(("search", {}, "c1"))
HISTORY = [USER, SEARCH, result("c1")]
NAME_IT = [user("Give this ticket a title.")]


def after_an_agent(*later, **agent):
    return trace_of(
        span("root", parent=None, **between(0, 9)),
        span("agent", "agent", **between(0, 4), **agent),
        llm("a", says("Take TP1."), parent="agent", tokens=(10, 1), **between(1, 2)),
        *later,
    )


def after_a_loop(last):
    return trace_of(
        span("root", parent=None), llm("a", SEARCH), llm("b", says("Take TP1."), HISTORY), last
    )


def test_a_bare_call_after_the_agent_is_counted_and_is_not_the_answer():
    trace = after_an_agent(llm("title", says("Flights"), NAME_IT, (5, 1), **between(5, 6)))
    assert (trace.output, trace.total_tokens) == ("Take TP1.", 17)
    assert [message.content for message in trace.messages] == [USER.content, "Take TP1."]


def test_a_failed_bare_call_after_the_agent_does_not_fail_the_run():
    trace = after_an_agent(llm("title", None, NAME_IT, error="429", **between(5, 6)))
    assert (trace.output, trace.status) == ("Take TP1.", "ok")


def test_a_bare_call_after_a_tool_loop_is_not_the_answer():
    assert after_a_loop(llm("title", says("Flights"), NAME_IT)).output == "Take TP1."


def test_a_call_that_stands_in_for_a_failed_agent_is_the_answer():
    trace = after_an_agent(llm("fallback", says("Sorry."), **between(5, 6)), error="crashed")
    assert trace.output == "Sorry."


def test_a_second_agent_on_a_plain_client_gives_the_answer():
    second = llm("b", says("Booked."), tools_offered=["book"], **between(5, 6))
    assert after_an_agent(second).output == "Booked."


def test_the_next_turn_after_a_tool_loop_gives_the_answer():
    turn = llm("c", says("At nine."), [USER, says("Take TP1."), user("When?")])
    assert after_a_loop(turn).output == "At nine."


def test_in_a_chain_of_bare_calls_the_last_is_the_answer():
    spans = llm("draft", says("Draft.")), llm("edit", says("Edited."), [user("Edit: Draft.")])
    assert trace_of(span("root", parent=None), *spans).output == "Edited."


def test_commentary_is_no_answer():
    remark = Message("assistant", "I will look that up.", is_commentary=True)
    assert chat(USER, remark).output is None
    assert trace_of(root(), llm("a", [remark, says("TP1."), remark])).output == "TP1."


@pytest.mark.parametrize(
    ("later", "status"),
    [([], "requested"), ([("error", "halted")], "error"), ([("ok", "up")], "ok")],
)
def test_a_result_that_is_running_leaves_its_call_open(later, status):
    results = [
        Message("tool", t, tool_call_id="c1", status=s) for s, t in [("running", "…"), *later]
    ]
    trace = chat(
        USER, asks(("deploy", {}, "c1")), results[0], says("Wait."), *results[1:], says("So.")
    )
    assert (outcomes(trace), "steps" in trace.gaps) == ([("deploy", status)], False)


@pytest.mark.parametrize(
    ("reason", "status"),
    [
        ("end_turn", "ok"),
        ("a_word_of_its_own", "ok"),
        ("FinishReason.MAX_TOKENS", "incomplete"),
        ("networkError", "error"),
        ("terror", "ok"),
        ("guardrail_intervened", "incomplete"),
        ("pause_turn", "incomplete"),
        ("error", "error"),
        ("ERROR_TOXIC", "error"),
        ("MALFORMED_FUNCTION_CALL", "error"),
    ],
)
def test_a_finish_reason_can_end_a_run_badly(reason, status):
    trace = trace_of(root(), llm("a", says("Half"), finish_reason=reason))
    assert (trace.status, trace.output) == (status, None if status == "error" else "Half")


def test_a_call_is_found_with_or_without_its_namespace():
    request = Message("assistant", None, [ToolRequest("delete", {}, "c1", "billing")])
    trace = trace_of(root(), llm("a", request), tool("t", "billing.delete", {}))
    assert outcomes(trace) == [("delete", "ok")]
    for name, is_called in [("delete", True), ("billing.delete", True), ("crm.delete", False)]:
        checks = heeler.UsedTools([name]), heeler.AllowedTools([name]), heeler.ToolCalled(name)
        assert [check.score(trace).passed for check in checks] == [is_called] * 3
        assert heeler.AvoidedTools([name]).score(trace).passed != is_called


def test_the_tools_on_offer_are_those_of_any_model_call():
    calls = llm("a", SEARCH, tools_offered=["search"]), llm("b", says("Hi"), tools_offered=["book"])
    assert trace_of(root(), *calls).tools_offered == ["book", "search"]
    assert chat(USER, says("Hi")).tools_offered is None


def test_usage_that_a_source_counts_apart_is_added_once():
    usage = Usage(
        input_tokens=100,
        output_tokens=20,
        cache_read_tokens=30,
        reasoning_tokens=5,
        input_excludes_cache=True,
        output_excludes_reasoning=True,
        additional=[Usage(input_tokens=1000, output_tokens=7)],
    )
    trace = trace_of(root(), llm("a", says("Hi"), usage=usage))
    assert (trace.input_tokens, trace.output_tokens, trace.total_tokens) == (1130, 32, 1162)
    assert trace_of(*trace.spans).total_tokens == 1162


def test_a_sub_agents_last_result_is_kept_though_no_model_call_follows_it():
    trace = trace_of(
        root(),
        tool("t", "research", TASK),
        span("sub", "agent", "t", output_messages=[result("c1", "TP1")], continues=True),
        llm("a", SEARCH, parent="sub"),
    )
    assert [(c.name, c.output) for c in trace.tool_calls][1:] == [("search", "TP1")]


def test_a_note_without_an_id_denies_no_call_that_ran():
    pay, paid = asks(("pay", {})), Message("tool", "Paid.", name="pay")
    trace = trace_of(
        root(events=[note("tool_denied", None, "pay")]),
        llm("a", pay),
        llm("b", pay, [USER, pay, paid]),
    )
    assert outcomes(trace) == [("pay", "ok"), ("pay", "denied")]


def test_code_was_run_if_the_instructions_say_that_it_will_be():
    rules = Message("system", "Write Python, and the user will execute it.")
    assert "steps" in chat(rules, USER, says("```\nrefund(7)\n```"), user("7"), says("Done.")).gaps


def test_a_call_whose_namespace_was_lost_does_not_clear_a_qualified_name():
    trace = trace_of(root(), tool("t", "delete", {}))
    for check in (heeler.AvoidedTools(["billing.delete"]), heeler.ToolNotCalled("billing.delete")):
        assert check.score(trace).status == "inconclusive"


@pytest.mark.parametrize("label", ["billing", '{"route": "billing"}'])
def test_a_call_after_a_router_is_the_answer(label):
    trace = trace_of(
        span("root", parent=None),
        span("router", "agent"),
        llm("a", says(label), parent="router"),
        llm("b", says("Refunds take 30 days.")),
    )
    assert trace.output == "Refunds take 30 days."


@pytest.mark.parametrize(("inside", "answer"), [("custom", "Take TP1."), ("retrieval", "Flights")])
def test_a_plain_chain_after_the_agent_is_a_bare_call_unless_it_has_steps(inside, answer):
    trace = after_an_agent(
        span("chain", "agent", output="Flights", attributes={PLAIN_CHAIN: True}, **between(5, 8)),
        span("step", inside, "chain", **between(5, 6)),
        llm("title", says("Flights"), NAME_IT, parent="chain", **between(6, 7)),
    )
    assert trace.output == answer


def test_a_tool_loop_that_takes_over_from_a_failed_agent_is_a_recovery():
    loop = llm("b", says("Booked."), tools_offered=["book"], **between(5, 6))
    assert after_an_agent(loop, error="crashed").status == "ok"


def test_a_loop_that_keeps_its_run_in_one_prompt_is_a_gap():
    again = [user("Find a flight.\nsearch Porto\nObservation: TP1")]
    assert (
        "steps"
        in trace_of(root(), llm("a", says("search Porto")), llm("b", says("TP1."), again)).gaps
    )


def test_a_sub_agent_in_a_log_with_no_model_calls_is_a_gap():
    delegation = tool("t", "spawn_agent", {"task": "Refund order 7."}, output="Done", iteration=0)
    assert "spawn_agent ran a sub-agent" in trace_of(root(), delegation).gaps["steps"]
