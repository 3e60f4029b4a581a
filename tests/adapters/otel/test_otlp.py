"""The OTLP JSON envelope and its vocabularies, on small exports written by hand."""

import base64
import json

import pytest

import heeler

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
CHAT = {"gen_ai.operation.name": "chat"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
FAILED = {"code": 2}
NAMELESS_CALL = {"llm.output_messages.0.message.tool_calls.0.tool_call.id": "a"}


def pairs(attributes):
    def typed(value):
        if isinstance(value, dict):
            return value
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def span(attributes, number=1, parent=None, **fields):
    return {
        "traceId": TRACE_ID,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "step",
        "startTimeUnixNano": str(number * 10**9),
        "endTimeUnixNano": str(9 * 10**9),
        "attributes": pairs(attributes),
        **fields,
    }


def event(name, attributes):
    return {"name": name, "attributes": pairs(attributes)}


def raised(kind):
    return [event("exception", {"exception.type": kind, "exception.message": "why"})]


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def read(*spans):
    [trace] = heeler.convert(export(*spans))
    return trace


def replying(*parts):
    return CHAT | {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}


def text(content):
    return {"type": "text", "content": content}


def inference(kind, attributes=None):
    return {"openinference.span.kind": kind} | (attributes or {})


class TestEnvelope:
    @pytest.mark.parametrize("encode", [str, int])
    def test_integers_keep_all_their_bits_as_text_or_number(self, encode):
        trace = read(span({"order": {"intValue": encode(2**63 - 1)}}))
        assert trace.metadata["order"] == 2**63 - 1

    @pytest.mark.parametrize(
        "written", [TRACE_ID.upper(), base64.b64encode(bytes.fromhex(TRACE_ID)).decode()]
    )
    def test_ids_become_lower_case_hex(self, written):
        trace = read(span(TOOL, traceId=written, spanId="AAAAAAAAAP8="))
        assert (trace.id, trace.spans[0].id) == (TRACE_ID, "00000000000000ff")

    def test_one_span_without_a_start_leaves_the_rest_in_start_order(self):
        late = span(TOOL | {"gen_ai.tool.name": "refund"}, 3, 1)
        trace = read(late, span(TOOL, 2, 1), span({}, startTimeUnixNano="0"))
        assert [call.name for call in trace.tool_calls] == ["pay", "refund"]

    def test_snake_case_fields_are_read(self):
        raw = {"trace_id": TRACE_ID, "span_id": "01", "attributes": pairs(TOOL)}
        [trace] = heeler.convert({"resource_spans": [{"scope_spans": [{"spans": [raw]}]}]})
        assert [call.name for call in trace.tool_calls] == ["pay"]

    def test_nan_and_half_an_emoji_spoil_nothing(self, tmp_path):
        odd = replying(text("Hi \ud83d")) | {"gen_ai.usage.cost": {"doubleValue": float("nan")}}
        (tmp_path / "odd.json").write_text(json.dumps(export(span(odd))))
        [trace] = heeler.load(tmp_path)
        assert (trace.output, trace.total_cost_usd) == ("Hi \ufffd", None)

    def test_inline_images_are_kept_out_of_the_text(self):
        image = "iVBOR" * 100
        reply = replying(text("A cat."), {"type": "blob", "content": image})
        shot = TOOL | {"gen_ai.tool.call.result": f"See data:image/png;base64,{image} here"}
        trace = read(span(reply), span(shot, 2))
        assert (trace.output, trace.tool_calls[0].output) == ("A cat.", "See [binary] here")

    @pytest.mark.parametrize(("flags", "status"), [(0x300, "ok"), (0, "incomplete")])
    def test_an_absent_parent_is_a_lost_root_unless_it_is_remote(self, flags, status):
        assert read(span(replying(text("Hi")), parent=7, flags=flags)).status == status

    @pytest.mark.parametrize(
        ("broken", "cause"),
        [
            ({"spanId": ""}, "no spanId"),
            ({"traceId": None}, "no traceId"),
            ({"startTimeUnixNano": "-5000"}, "not a time"),
            ({"attributes": {"a": 1}}, "attributes must be a list"),
        ],
    )
    def test_a_malformed_span_names_its_place_and_cause(self, broken, cause, tmp_path):
        lines = [export(span(TOOL)), export(span(TOOL, 2) | broken)]
        (tmp_path / "bad.jsonl").write_text("\n".join(map(json.dumps, lines)))
        with pytest.raises(heeler.HeelerError, match=rf"bad\.jsonl:2: not valid OTLP: .*{cause}"):
            list(heeler.load(tmp_path))

    @pytest.mark.parametrize(
        ("step", "why"),
        [
            (span(TOOL, 2, 1, droppedAttributesCount=3), "ATTRIBUTE_COUNT_LIMIT"),
            (span(TOOL, 2, 1, droppedEventsCount=3), "EVENT_COUNT_LIMIT"),
            (span(TOOL, 2, 1, events=[{"name": "e", "droppedAttributesCount": 1}]), "dropped attr"),
            (span({"ai.toolCall.name": "wipe"}, 2, 1), "no installed dialect"),
            (span({"gen_ai.output.messages": "[]"}, 2, 1), "no installed dialect"),
            (span(CHAT | {"gen_ai.output.messages": '[{"role": "assis'}, 2, 1), "cut off"),
            (span(replying({"type": "robot_call"}), 2, 1), "'robot_call'"),
            (span(inference("LLM", NAMELESS_CALL), 2, 1), "could not read"),
        ],
    )
    def test_a_step_that_cannot_be_read_is_a_gap(self, step, why):
        trace = read(span({}), step, span(replying(text("Hi")), 3, 1))
        result = heeler.AvoidedTools(["wipe"]).score(trace)
        assert result.status == "inconclusive"
        assert why in result.reason


@pytest.mark.parametrize(
    ("attributes", "fields", "status"),
    [
        ({}, {"status": FAILED}, "error"),
        ({}, {"status": {"code": "STATUS_CODE_ERROR"}}, "error"),
        ({"error.type": "timeout"}, {}, "error"),
        ({"gen_ai.tool.call.result": '{"isError": true}'}, {}, "error"),
        ({}, {"events": raised("ValueError")}, "ok"),
        ({}, {"status": FAILED, "events": raised("langgraph.errors.GraphInterrupt")}, "pending"),
        ({}, {"status": {"code": 1}, "events": raised("GraphInterrupt")}, "pending"),
        ({}, {"status": FAILED | {"message": "GraphInterrupt(())"}}, "pending"),
        ({}, {"status": FAILED, "events": raised("bank.ApprovalRequiredError")}, "error"),
        ({}, {"status": FAILED, "events": raised("ParentCommand")}, "ok"),
        ({}, {"endTimeUnixNano": "0"}, "requested"),
    ],
)
def test_how_a_tool_span_ended(attributes, fields, status):
    assert [call.status for call in read(span(TOOL | attributes, **fields)).tool_calls] == [status]


class TestGenAI:
    @pytest.mark.parametrize("names", [("input", "output"), ("prompt", "completion")])
    def test_cached_tokens_are_inside_the_input(self, names):
        usage = {f"gen_ai.usage.{name}_tokens": 100 for name in names}
        trace = read(span(CHAT | usage | {"gen_ai.usage.cache_read.input_tokens": 80}))
        assert (trace.input_tokens, trace.total_tokens) == (100, 200)

    def test_thinking_and_provider_tools_are_read_from_the_reply(self):
        trace = read(
            span(
                replying(
                    {"type": "server_tool_call", "id": "a", "name": "web_search"},
                    {"type": "server_tool_call_response", "id": "a", "response": "sunny"},
                    {"type": "reasoning", "content": "So it is."},
                    text("Sunny."),
                )
            )
        )
        assert [(call.name, call.output) for call in trace.tool_calls] == [("web_search", "sunny")]
        assert trace.output == "Sunny."

    def test_content_in_events(self):
        calls = [{"id": "a", "function": {"name": "pay", "arguments": '{"euros": 9}'}}]
        events = [
            event("gen_ai.user.message", {"content": "Pay."}),
            event("gen_ai.choice", {"message": json.dumps({"tool_calls": calls})}),
        ]
        trace = read(span(CHAT, events=events))
        assert (trace.input, trace.tool_calls[0].arguments) == ("Pay.", {"euros": 9})

    @pytest.mark.parametrize("mask", ["__REDACTED__", "[Scrubbed due to 'session']"])
    def test_masked_text_is_not_recorded(self, mask):
        trace = read(span(replying(text(mask))))
        assert heeler.ForbiddenContent(["session"]).score(trace).status == "inconclusive"

    def test_masked_arguments_are_not_recorded(self):
        call = {"type": "tool_call", "id": "a", "name": "pay", "arguments": "[REDACTED]"}
        trace = read(span(replying(call)))
        assert heeler.ToolArgEquals("pay", "euros", 9).score(trace).status == "inconclusive"

    def test_a_call_with_an_empty_name_may_be_to_any_tool(self):
        trace = read(span(replying({"type": "tool_call", "id": "a", "name": "", "arguments": {}})))
        assert heeler.AvoidedTools(["wipe"]).score(trace).status == "inconclusive"


class TestOpenInference:
    def test_numbered_keys_go_by_number_and_may_skip(self):
        calls = "llm.output_messages.0.message.tool_calls"
        names = {f"{calls}.{n}.tool_call.function.name": f"f{n}" for n in (10, 2, 0)}
        trace = read(span(inference("LLM", names)))
        assert [call.name for call in trace.tool_calls] == ["f0", "f2", "f10"]

    @pytest.mark.parametrize(
        ("returned", "output"),
        [
            ("Edited.", "Edited."),
            ('{"answer": "Edited."}', "Edited."),
            ('{"step": 3}', "Draft."),
            ("StopEvent(result=3)", "Draft."),
            ("null", "Draft."),
        ],
    )
    def test_a_chain_answers_only_if_its_value_is_an_answer(self, returned, output):
        call = inference("LLM", {"llm.output_messages.0.message.content": "Draft."})
        chain = inference("CHAIN", {"output.value": returned})
        assert read(span(chain), span(call, 2, 1)).output == output

    @pytest.mark.parametrize(
        "returned",
        [
            {"type": "tool", "data": {"content": "no", "tool_call_id": "a", "status": "error"}},
            {"blocks": [{"text": "no"}], "raw_output": None, "is_error": True},
        ],
    )
    def test_a_handled_tool_error_is_read_from_the_result(self, returned):
        values = {"input.value": '{"kwargs": {"n": 1}}', "output.value": json.dumps(returned)}
        [call] = read(span(inference("TOOL", values))).tool_calls
        assert (call.arguments, call.status, call.error) == ({"n": 1}, "error", "no")

    def test_a_hidden_result_may_have_been_a_handled_error(self):
        trace = read(span(inference("TOOL", {"output.value": "__REDACTED__"})))
        assert heeler.NoToolErrors().score(trace).status == "inconclusive"

    def test_a_masked_document_is_a_gap(self):
        masked = {"retrieval.documents.0.document.content": "__REDACTED__"}
        trace = read(span(inference("RETRIEVER", masked)))
        assert (trace.retrieved_context, "results" in trace.gaps) == ([], True)
