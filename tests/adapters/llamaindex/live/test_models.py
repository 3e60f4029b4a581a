import json

import pytest
from llama_index.core import PromptTemplate
from llama_index.core.llms import ChatMessage, CompletionResponse, CustomLLM, LLMMetadata, MockLLM
from llama_index.core.program import FunctionCallingProgram
from llama_index.core.tools import FunctionTool
from llama_index.core.types import PydanticProgramMode
from llama_index.llms.openai import OpenAI
from llamaindex_drivers import book, calls, model, of_kind
from pydantic import BaseModel

import heeler
from heeler.testing import Call, Reply

HELLO = [ChatMessage(content="Hello")]


class Choice(BaseModel):
    flight: str


class PassesOn(OpenAI):
    """Opens two dispatcher spans for one call, as OpenAILike does."""

    def chat(self, messages, **kwargs):
        return super().chat(messages, **kwargs)

    def stream_chat(self, messages, **kwargs):
        return super().stream_chat(messages, **kwargs)


class FiresNoEvents(CustomLLM):
    @property
    def metadata(self):
        return LLMMetadata()

    def complete(self, prompt, **kwargs):
        return CompletionResponse(text="Hi.")

    def stream_complete(self, prompt, **kwargs):
        yield CompletionResponse(text="Hi.")


@pytest.mark.parametrize(
    "call",
    [
        lambda llm: llm.chat(HELLO),
        lambda llm: llm.chat(messages=HELLO),
        lambda llm: list(llm.stream_chat(HELLO)),
        lambda llm: llm.complete("Hello"),
        lambda llm: list(llm.stream_complete(prompt="Hello")),
    ],
)
def test_a_model_call_counts_once(server, adapters, call):
    options = {"stream_options": {"include_usage": True}}
    llm = model(server.script(Reply("Hi.")), kind=PassesOn, **options)
    with heeler.capture(adapters=adapters) as captured:
        call(llm)
    trace = captured.trace
    assert (trace.input, trace.output, trace.total_tokens) == ("Hello", "Hi.", 110)
    assert [span.response_id for span in of_kind(trace, "llm")] == ["chatcmpl-1"]
    assert trace.gaps.keys() == {"cost"}


def test_a_completion_inside_a_chat_is_one_call():
    with heeler.capture() as captured:
        MockLLM().chat(HELLO)
        list(MockLLM().stream_chat(HELLO))
    assert len(of_kind(captured.trace, "llm")) == 2
    assert "steps" not in captured.trace.gaps


def test_streams_that_are_open_together_are_two_calls(server, adapters):
    llm = model(server.script(Reply("Hi.")))
    with heeler.capture(adapters=adapters) as captured:
        streams = [llm.stream_chat(HELLO), llm.stream_chat(HELLO)]
        assert [list(stream)[-1].message.content for stream in streams] == ["Hi.", "Hi."]
    assert (len(of_kind(captured.trace, "llm")), captured.trace.total_tokens) == (2, 220)


def test_a_failed_call_and_its_repeat_are_a_retry(server, adapters):
    llm = model(server.script(Reply("Hi.", error=400, failures=1)))
    with heeler.capture(adapters=adapters) as captured:
        with pytest.raises(Exception, match="scripted failure"):
            list(llm.stream_chat(HELLO))
        llm.chat(HELLO)
    trace = captured.trace
    assert [span.status for span in of_kind(trace, "llm")] == ["error", "ok"]
    assert (trace.status, trace.num_retries, trace.total_tokens) == ("ok", 1, 110)


def test_an_abandoned_stream_is_incomplete(server):
    llm = model(server.script(Reply("Hello there.")))
    with heeler.capture(adapters=["llamaindex"]) as captured:
        stream = llm.stream_chat(HELLO)
        next(stream)
        stream.close()
    assert (captured.trace.status, captured.trace.output) == ("incomplete", None)


def test_a_model_without_events_is_read_or_reported():
    with heeler.capture() as whole:
        FiresNoEvents().complete("Hello")
    with heeler.capture() as streamed:
        assert [part.text for part in FiresNoEvents().stream_complete("Hello")] == ["Hi."]
    assert (whole.trace.input, whole.trace.output) == ("Hello", "Hi.")
    assert "llm_completion_callback" in streamed.trace.gaps["steps"]


@pytest.mark.parametrize(
    "predict",
    [
        lambda llm: llm.structured_predict(Choice, PromptTemplate("Pick.")),
        lambda llm: list(llm.stream_structured_predict(Choice, PromptTemplate("Pick."))),
        lambda llm: llm.as_structured_llm(Choice).chat([ChatMessage(content="Pick.")]),
        lambda llm: FunctionCallingProgram.from_defaults(Choice, "Pick.", llm=llm)(),
    ],
)
def test_structured_output_by_tool_is_an_answer_and_no_call(server, adapters, predict):
    llm = model(server.script(Reply(calls=[Call("Choice", {"flight": "FR1"})])))
    llm.pydantic_program_mode = PydanticProgramMode.FUNCTION
    with heeler.capture(adapters=adapters) as captured:
        predict(llm)
    trace = captured.trace
    assert (trace.tool_calls, json.loads(trace.output)) == ([], {"flight": "FR1"})
    assert (trace.status, trace.total_tokens, trace.gaps.keys()) == ("ok", 110, {"cost"})


def test_predict_and_call_pairs_the_request_with_the_call(server, adapters):
    llm = model(server.script(Reply(calls=[Call("book", {"flight": "FR1"}, id="c1")])))
    with heeler.capture(adapters=adapters) as captured:
        llm.predict_and_call([FunctionTool.from_defaults(book)], "Book it.")
    assert calls(captured.trace) == [("book", {"flight": "FR1"}, "ok")]
    [call] = captured.trace.tool_calls
    assert (call.id, call.output) == ("c1", "Booked FR1")
