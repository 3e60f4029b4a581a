"""The counting rules, on spans written by hand."""

import pytest

import heeler
from heeler.plugin import Event, Message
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
    used,
)


def model_calls(trace):
    return [span.id for span in trace.spans if span.kind == "llm"]


class TestUsage:
    @pytest.mark.parametrize(
        ("spans", "total"),
        [
            ([root(usage=used(30, 3)), llm("a", tokens=(10, 1)), llm("b", tokens=(20, 2))], 33),
            ([root(usage=used(30, 3)), llm("a"), llm("b")], 33),
            ([root(usage=used(30, 3)), llm("a", tokens=(10, 1)), llm("b")], None),
            ([root(), llm("a", error="429"), llm("b", tokens=(20, 2))], 22),
            ([root(usage=used(9, 1)), llm("a"), tool("t", "t"), llm("b", parent="t")], None),
            ([root(usage=used(9, 1)), tool("t", "t"), llm("b", parent="t", tokens=(4, 1))], 15),
        ],
        ids=["roll-up", "stand-in", "partial", "failed call", "unmetered sub-agent", "sub-agent"],
    )
    def test_each_model_call_counts_once(self, spans, total):
        trace = trace_of(*spans)
        assert (trace.total_tokens, "usage" in trace.gaps) == (total, total is None)

    @pytest.mark.parametrize(
        ("usage", "expected"),
        [
            (used(100, 10, cache_read_tokens=80), (100, 10, 110)),
            (used(20, 10, cache_read_tokens=80), (100, 10, 110)),
            (used(0, 10, cache_read_tokens=80), (80, 10, 90)),
            (used(100, 10, cache_write_tokens=80, total_tokens=190), (180, 10, 190)),
            (used(100, 30, reasoning_tokens=20, total_tokens=130), (100, 30, 130)),
            (used(100, 30, reasoning_tokens=20, total_tokens=150), (100, 50, 150)),
            (used(0, 0), (None, None, None)),
            (used(0, 10), (None, 10, None)),
            (used(None, 10), (None, 10, None)),
        ],
    )
    def test_input_includes_the_cache_and_output_the_reasoning(self, usage, expected):
        trace = trace_of(llm("a", parent=None, usage=usage))
        assert (trace.input_tokens, trace.output_tokens, trace.total_tokens) == expected

    @pytest.mark.parametrize(("second", "total"), [(0.2, 0.3), (None, None)])
    def test_cost_is_known_only_if_every_call_has_one(self, second, total):
        first, other = used(1, 1, cost_usd=0.1), used(1, 1, cost_usd=second)
        assert (
            trace_of(root(), llm("a", usage=first), llm("b", usage=other)).total_cost_usd == total
        )


class TestDecisions:
    def decided(self, approved, *results):
        calls = [("pay", {"n": n}, f"c{n}") for n in range(len(results))]
        answers = [result(f"c{n}", text) for n, text in enumerate(results)]
        decision = Event("heeler.approval", {"name": "pay", "id": None, "approved": approved})
        trace = trace_of(
            root(),
            llm("a", asks(*calls)),
            span("decision", events=[decision]),
            llm("b", says("Done."), [USER, asks(*calls), *answers]),
        )
        return [(call.status, call.approved) for call in trace.tool_calls]

    def test_a_refused_call_with_no_span_is_denied_only_if_its_result_says_so(self):
        assert self.decided(False, "The user said no.") == [("denied", False)]
        assert self.decided(False, "Paid.") == [("ok", False)]

    def test_one_decision_for_two_calls_approves_neither(self):
        assert self.decided(True, "Paid.", "Paid.") == [("ok", None)] * 2


class TestDuplicates:
    @pytest.mark.parametrize(
        ("ids", "calls"), [((None, "r"), 1), (("q", "r"), 2), ((None, None), 2)]
    )
    def test_a_layer_recorded_beside_its_call_is_told_from_a_parallel_call(self, ids, calls):
        inner = [
            llm(name, says("Hi"), tokens=(9, 1), parent="outer", response_id=id, **between(n, 8))
            for n, (name, id) in enumerate(zip("ab", ids, strict=True), 2)
        ]
        trace = trace_of(root(**between(0, 9)), llm("outer", **between(1, 9)), *inner)
        assert trace.total_tokens == 10 * calls

    def test_the_frameworks_record_supplies_what_the_wire_cannot_show(self):
        flagged = Message("tool", "hm", tool_call_id="c", status="error")
        asked = asks(("search", {}, "c"), text="Action: search")
        trace = trace_of(
            root(),
            llm("framework1", asked),
            llm("wire1", says("Action: search"), parent="framework1"),
            llm("framework2", says("No."), [USER, asked, flagged]),
            llm(
                "wire2",
                says("No."),
                [USER, Message("user", "Observation: hm")],
                parent="framework2",
            ),
        )
        assert (outcomes(trace), len(model_calls(trace))) == ([("search", "error")], 2)

    def test_a_tools_inner_layer_may_add_defaults(self):
        inner = tool("inner", "search", {"to": "Rome", "seats": 1}, parent="outer")
        assert len(trace_of(root(), tool("outer", "search", {"to": "Rome"}), inner).tool_calls) == 1

    def test_what_the_provider_ran_counts_once_though_both_records_hold_it(self):
        hosted = [span(f"{p}-mcp", "mcp", p, "lookup", call_id="c") for p in "ab"]
        assert len(trace_of(root(), llm("a"), llm("b", parent="a"), *hosted).tool_calls) == 1

    def test_a_model_call_around_another_is_one_call(self):
        trace = trace_of(root(), llm("a", says("Hi"), tokens=(9, 1)), llm("b", parent="a"))
        assert (model_calls(trace), trace.total_tokens, trace.output) == (["b"], 10, "Hi")

    def test_a_wrapper_around_a_retry_gives_its_reply_to_the_attempt_that_worked(self):
        attempts = llm("b", parent="a", error="503"), llm("c", parent="a")
        trace = trace_of(root(), llm("a", asks(("wipe", {}))), *attempts)
        assert [(call.name, call.iteration) for call in trace.tool_calls] == [("wipe", 1)]
        assert trace.num_retries == 1

    @pytest.mark.parametrize(("second_starts", "total"), [(1, 10), (3, 20)])
    def test_one_response_id_is_one_call_only_at_the_same_time(self, second_starts, total):
        first = llm("a", tokens=(9, 1), response_id="r", **between(0, 2))
        second = llm("b", tokens=(9, 1), response_id="r", **between(second_starts, 4))
        assert trace_of(root(**between(0, 5)), first, second).total_tokens == total

    @pytest.mark.parametrize(
        ("name", "arguments", "expected"),
        [
            ("read", {"n": 1}, [("read", "error")]),
            ("read", {"n": 2}, [("read", "ok"), ("read", "error")]),
            ("open", {"n": 1}, [("read", "ok"), ("open", "error")]),
        ],
    )
    def test_a_tool_span_merges_only_with_the_same_call(self, name, arguments, expected):
        inner = span("b", "mcp", "a", name, input=arguments, error="refused")
        assert outcomes(trace_of(root(), tool("a", "read", {"n": 1}), inner)) == expected

    @pytest.mark.parametrize("order", [1, -1])
    def test_the_finished_copy_of_a_repeated_span_wins(self, order):
        copies = [tool("a", "read", status="incomplete"), tool("a", "read", **between(0, 1))]
        assert outcomes(trace_of(root(), *copies[::order])) == [("read", "ok")]


class TestToolCalls:
    def test_results_match_parallel_calls_by_id(self):
        both = asks(("f", {"n": 1}, "a"), ("f", {"n": 2}, "b"))
        trace = chat(USER, both, result("b", "two"), result("a", "one"), says("Done"))
        assert [(call.output, call.iteration) for call in trace.tool_calls] == [
            ("one", 0),
            ("two", 0),
        ]

    def test_equal_calls_with_a_reused_id_stay_apart(self):
        again = asks(("f", {}, "0"))
        trace = chat(USER, again, result("0", "one"), again, result("0", "two"), says("Done"))
        assert [(call.output, call.iteration) for call in trace.tool_calls] == [
            ("one", 0),
            ("two", 1),
        ]

    def test_a_call_counts_once_if_either_record_shows_it(self):
        both = asks(("ran", {}, "a"), ("lost", {}, "b"))
        trace = chat(USER, both, more=[tool("t", "ran"), tool("u", "unasked")])
        assert outcomes(trace) == [("ran", "ok"), ("lost", "requested"), ("unasked", "ok")]

    def test_spans_without_ids_pair_by_arguments(self):
        both = asks(("f", {"n": 1}, "a"), ("f", {"n": 2}, "b"))
        trace = chat(
            USER, both, more=[tool("t", "f", {"n": 2}, error="x"), tool("u", "f", {"n": 1})]
        )
        assert [(call.id, call.status) for call in trace.tool_calls] == [
            ("a", "ok"),
            ("b", "error"),
        ]

    def test_what_ran_outranks_what_was_asked(self):
        ran = tool("t", "pay", {"euros": 900}, call_id="a")
        [call] = chat(USER, asks(("pay", {"euros": 9}, "a")), more=[ran]).tool_calls
        assert call.arguments == {"euros": 900}

    def test_each_attempt_at_one_request_is_a_call(self):
        tries = [tool("t", "f", call_id="a", error="busy"), tool("u", "f", call_id="a")]
        trace = chat(USER, asks(("f", {}, "a")), more=tries)
        assert (outcomes(trace), trace.num_retries) == ([("f", "error"), ("f", "ok")], 1)

    @pytest.mark.parametrize("raw", ['{"to": "Ro', "[1, 2]", "Rome"])
    def test_arguments_that_are_no_object_are_kept_raw(self, raw):
        trace = chat(USER, asks(("f", raw)))
        assert [(call.arguments, call.raw_arguments) for call in trace.tool_calls] == [(None, raw)]
        assert "arguments" not in trace.gaps

    @pytest.mark.parametrize(
        ("text", "status"),
        [
            ("Error: no such flight", "error"),
            ("ValueError('bad date')", "error"),
            ('{"success": false}', "error"),
            ("Tool f not found.", "error"),
            ("The tool call was denied.", "error"),
            ("User rejected the tool call for `f`", "error"),
            ("Error rates fell by 3%", "ok"),
            ('{"error": null, "seats": 3}', "ok"),
            ('{"payment": 7, "status": "failed"}', "ok"),
        ],
    )
    def test_without_a_flag_only_a_plain_report_is_an_error(self, text, status):
        trace = chat(USER, asks(("f", {}, "a")), result("a", text), says("Done"))
        assert (outcomes(trace), trace.status) == ([("f", status)], "ok")
        assert "tool_errors" in trace.gaps

    @pytest.mark.parametrize(
        ("what", "expected"),
        [
            ("tool_denied", [("f", "denied")]),
            ("tool_pending", [("f", "pending")]),
            ("output_tool", []),
        ],
    )
    def test_a_note_explains_a_call_but_never_hides_one_that_ran(self, what, expected):
        request, noted = asks(("f", {}, "a")), span("n", events=[note(what, "a", "f")])
        assert outcomes(chat(USER, request, more=[noted])) == expected
        assert outcomes(chat(USER, request, more=[noted, tool("t", "f")])) == [("f", "ok")]

    def test_a_pause_alone_does_not_show_that_a_call_has_not_run(self):
        trace = chat(USER, asks(("pay", {})), more=[span("review", status="paused")])
        assert (trace.status, outcomes(trace)) == ("paused", [("pay", "requested")])

    def test_calls_of_an_earlier_run_are_history(self):
        prompt = [USER, asks(("f", {}, "a")), result("a"), says("Done"), Message("user", "Thanks")]
        trace = trace_of(root(), llm("m", says("Welcome"), prompt))
        assert (trace.tool_calls, [call.name for call in trace.history]) == ([], ["f"])
        assert (trace.input, trace.output) == ("Thanks", "Welcome")

    def test_an_unrecorded_reply_is_not_taken_for_history(self):
        prompt = [USER, asks(("wipe", {}, "a")), result("a")]
        trace = trace_of(root(), llm("m", finish_reason="stop"), llm("n", says("Done"), prompt))
        assert (outcomes(trace), trace.history) == ([("wipe", "ok")], [])


class TestOutcome:
    @pytest.mark.parametrize(
        ("reply", "output", "status"),
        [
            (says("Rome"), "Rome", "ok"),
            (says(""), "", "ok"),
            (says("<think>Paris?</think>Rome"), "Rome", "ok"),
            (asks(("f", {}), text="Let me look."), None, "incomplete"),
            ([says("Let me look."), asks(("f", {}))], None, "incomplete"),
            ([asks(("web_search", {}, "a")), result("a"), says("Rome")], "Rome", "ok"),
        ],
    )
    def test_the_answer(self, reply, output, status):
        trace = trace_of(root(), llm("m", reply))
        assert (trace.output, trace.status, "output" in trace.gaps) == (
            output,
            status,
            output is None,
        )

    @pytest.mark.parametrize("withheld", [None, says(None)])
    def test_an_earlier_answer_never_stands_in_for_a_withheld_one(self, withheld):
        assert trace_of(root(), llm("m", says("Draft")), llm("n", withheld)).output is None

    def test_the_agent_outranks_its_model_calls(self):
        trace = trace_of(root(input="Asked", output="Returned"), llm("m", says("Looks good")))
        assert (trace.input, trace.output) == ("Asked", "Returned")

    @pytest.mark.parametrize("kind", ["tool", "guardrail", "evaluation"])
    def test_a_helper_model_does_not_answer_the_user(self, kind):
        helper = span("h", kind), llm("n", says("Safe"), parent="h")
        assert trace_of(root(), llm("m", says("Rome")), *helper).output == "Rome"

    @pytest.mark.parametrize(
        ("spans", "status"),
        [
            ([root(error="boom"), llm("m", says("Hi"))], "error"),
            ([root(), llm("m", error="boom")], "error"),
            (
                [root(), llm("m", error="429"), tool("t", "f", error="x"), llm("n", says("Hi"))],
                "ok",
            ),
            ([root(), llm("m", says("Hi"), finish_reason="length")], "incomplete"),
            ([root(status="incomplete"), llm("m", says("Hi"))], "incomplete"),
            ([root(), tool("t", "f", status="paused")], "paused"),
        ],
    )
    def test_the_status(self, spans, status):
        assert trace_of(*spans).status == status

    def test_a_message_said_twice_is_kept_twice_and_a_replayed_one_once(self):
        said = [USER, says("Sure?"), Message("user", "Yes"), says("Sure?"), Message("user", "Yes")]
        contents = [message.content for message in chat(*said, says("Done")).messages]
        assert contents == ["Find a flight.", "Sure?", "Yes", "Sure?", "Yes", "Done"]

    def test_only_the_outer_retriever_gives_context(self):
        outer = span("a", "retrieval", attributes={"documents": [{"text": "kept", "id": 7}]})
        inner = span("b", "vector_db", "a", attributes={"documents": ["kept", "dropped"]})
        assert [(d.id, d.content) for d in trace_of(root(), outer, inner).documents] == [
            ("7", "kept")
        ]

    @pytest.mark.parametrize(("attributes", "gap"), [({}, True), ({"documents": []}, False)])
    def test_finding_nothing_differs_from_recording_nothing(self, attributes, gap):
        assert ("results" in trace_of(span("a", "retrieval", attributes=attributes)).gaps) is gap


class TestDamagedRuns:
    @pytest.mark.parametrize(
        "spans",
        [
            [],
            [root(output="Done")],
            [llm("m", says("Hi"))],
            [root(), llm("m", says("Hi")), tool("t", "f", parent="lost")],
            [span("a", parent="b"), span("b", parent="a"), llm("m", says("Hi"), parent="a")],
            [llm("m", says("Hi"), parent="m")],
            [root(), llm("m")],
            [root(), llm("m", says("Let me look."), finish_reason="tool_calls")],
            [llm("m", says("Hi"), [USER, asks(("wipe", {}, "a")), result("a")], parent=None)],
        ],
        ids=[
            "no span", "no step", "no root", "lost parent", "cycle", "own parent", "no reply",
            "calls left out", "middle of a loop",
        ],
    )  # fmt: skip
    def test_absence_proves_nothing_when_steps_may_be_lost(self, spans):
        assert heeler.AvoidedTools(["wipe"]).score(trace_of(*spans)).status == "inconclusive"

    def test_a_visible_violation_fails_without_the_root(self):
        trace = trace_of(tool("t", "wipe"))
        assert (trace.status, heeler.AvoidedTools(["wipe"]).score(trace).status) == (
            "incomplete",
            "fail",
        )

    def test_an_agent_called_from_elsewhere_is_whole(self):
        trace = trace_of(span("root", "agent", "caller"), llm("m", says("Hi")))
        assert (trace.status, "steps" in trace.gaps) == ("ok", False)

    def test_depth_is_not_limited_by_the_stack(self):
        chain = [span(f"s{n}", parent=f"s{n - 1}" if n else None) for n in range(5000)]
        trace = trace_of(*chain[::-1], llm("m", says("Hi"), parent="s4999", tokens=(9, 1)))
        assert (trace.output, trace.total_tokens, trace.status) == ("Hi", 10, "ok")

    def test_latency_needs_the_root_to_have_ended(self):
        call = llm("m", **between(1, 2))
        assert trace_of(root(**between(0, 3)), call).total_latency_ms == 3000
        assert trace_of(root(started_at=call.started_at), call).total_latency_ms is None


class TestJoin:
    def test_runs_with_the_same_span_ids_stay_apart_and_unchanged(self):
        runs = [trace_of(root(), tool("t", name), llm("m", tokens=(9, 1))) for name in "fg"]
        joined = heeler.join(runs)
        assert (outcomes(joined), joined.total_tokens) == ([("f", "ok"), ("g", "ok")], 20)
        assert [span.id for span in runs[1].spans] == ["root", "t", "m"]

    def test_latency_leaves_out_the_wait_between_runs(self):
        runs = [trace_of(root(**between(at, at + 2), output=str(at))) for at in (60, 0)]
        joined = heeler.join(runs)
        assert (joined.total_latency_ms, joined.output) == (4000, "60")

    @pytest.mark.parametrize("gap", ["steps", "arguments", "tool_errors"])
    def test_a_gap_that_a_source_reported_survives(self, gap):
        damaged = trace_of(root(), llm("m", says("Hi")), gaps={gap: "the log was cut"})
        assert heeler.join([damaged, chat(USER, says("Hi"))]).gaps[gap] == "the log was cut"

    def test_an_error_in_any_run_is_the_sessions(self):
        joined = heeler.join([trace_of(root(error="boom")), chat(USER, says("Hi"))])
        assert (joined.status, joined.error) == ("error", "boom")

    def test_a_last_run_that_was_cut_short_leaves_the_session_incomplete(self):
        cut = trace_of(root(status="incomplete"), tool("t", "f"))
        assert heeler.join([chat(USER, says("Hi")), cut]).status == "incomplete"

    def test_hand_written_traces_follow_one_another(self):
        first = heeler.AgentTrace("a", "b", [heeler.ToolCall("search")], total_tokens=5)
        joined = heeler.join([first, heeler.AgentTrace("c", "d", [heeler.ToolCall("book")])])
        assert (joined.input, joined.output, joined.total_tokens) == ("a", "d", None)
        assert heeler.ToolCallOrder(["search", "book"]).score(joined).status == "pass"

    def test_nothing_to_join_is_an_error(self):
        with pytest.raises(heeler.HeelerError, match="at least one trace"):
            heeler.join([])


class TestWhatASourceOnlyStates:
    def test_a_stated_total_covers_sub_agents(self):
        inner = llm("inner", says("x"), parent="t")
        whole = root(usage=used(90, 9), usage_is_total=True)
        trace = trace_of(whole, llm("m", says("Hi"), tokens=(5, 1)), tool("t", "delegate"), inner)
        assert (trace.input_tokens, trace.output_tokens) == (90, 9)

    def test_a_total_that_is_only_a_lower_bound_passes_no_limit(self):
        trace = trace_of(root(), llm("m", says("Hi"), tokens=(5, 1)), gaps={"usage": "partial"})
        assert heeler.UnderTokenLimit(10).score(trace).status == "inconclusive"
        assert heeler.UnderTokenLimit(5).score(trace).status == "fail"

    def test_a_span_with_no_flag_is_judged_by_its_result(self):
        unflagged = tool("t", "f", output="Error: timed out", gaps={"tool_errors": "no flag"})
        calls = trace_of(root(), unflagged, tool("u", "g", output="Error: none")).tool_calls
        assert [call.status for call in calls] == ["error", "ok"]

    def test_a_denied_span_with_no_id_is_its_request(self):
        request, refusal = asks(("f", {}, "1")), Message("tool", tool_call_id="1", status="denied")
        first, last = llm("a", request), llm("b", says("No."), (USER, request, refusal))
        trace = trace_of(root(), first, tool("t", "f", {}, status="denied"), last)
        assert [call.status for call in trace.tool_calls] == ["denied"]

    def test_an_agent_served_for_an_absent_caller_is_whole(self):
        served = span("http", "api", "absent"), span("root", "agent", "http"), llm("m", says("Hi"))
        assert "steps" not in trace_of(*served).gaps
        assert "steps" in trace_of(*served, tool("t", "f", parent="http")).gaps

    def test_a_span_that_never_ended_does_not_vouch_for_its_result(self):
        request = asks(("f", {}, "1"))
        first, last = llm("a", request), llm("b", says("Hi"), (USER, request, result("1")))
        trace = trace_of(root(), first, tool("t", "f", call_id="1", status="incomplete"), last)
        assert heeler.NoToolErrors().score(trace).status == "inconclusive"


@pytest.mark.parametrize("status", [None, "failed"])
def test_a_span_names_a_status_that_it_does_not_know(status):
    with pytest.raises(heeler.HeelerError, match=f"Span: unknown status {status!r}"):
        tool("t", "refund", status=status)
