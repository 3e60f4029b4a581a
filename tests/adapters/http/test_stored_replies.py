"""The form in which a cassette keeps a reply, and replies that a mock cuts off."""

import json

import pytest

from heeler.plugin import Span
from heeler.testing import Call, Reply
from heeler_http._replies import DamagedReplyError, parsed, restored
from heeler_payloads import read_reply
from heeler_toolkit._conformance.wire import aws_event, endpoint_at
from helpers.canned_server import events

WORDS = "Your order is refunded."
OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")
PATHS = ["/chat/completions", "/responses", "/messages", "/m:generateContent"]
PATHS += ["/model/m/converse", "/model/m/invoke"]
each_form = pytest.mark.parametrize(
    ("path", "streamed"), [(path, streamed) for path in PATHS for streamed in (False, True)]
)


def body_of(path, reply, streamed):
    endpoint, _ = endpoint_at(path)
    whole = endpoint.whole(reply, {"model": "m"}, 1)
    if not streamed:
        return parsed(json.dumps(whole).encode(), "application/json")
    content = b"".join(map(endpoint.frame, endpoint.streamed(whole, {})))
    return parsed(content, endpoint.stream_type)


def ollama_body(streamed, **last):
    pieces = [WORDS[:5], WORDS[5:], ""] if streamed else [WORDS]
    lines = [{"model": "m", "message": {"content": text}, "done": False} for text in pieces]
    lines[-1] |= {"done": True, "done_reason": "stop"}
    lines[-1]["message"] |= last
    return parsed("\n".join(map(json.dumps, lines)).encode(), "application/json")


def replayed(body):
    """Return a body as a client would read it from a cassette's file."""
    again, content = restored(json.loads(json.dumps(body.stored())))
    return parsed(content, again.content_type)


def span_of(body):
    span = Span(id="1", kind="llm", name="chat")
    read_reply(span, replayed(body).whole())
    return span


def chunk(delta, index=0, **fields):
    return {"choices": [{"index": index, "delta": delta}], **fields}


def stream_of(*pieces):
    return parsed(events(*pieces), "text/event-stream")


@each_form
def test_a_reply_comes_back_the_same(path, streamed):
    body = body_of(path, Reply(WORDS, [Call("book", {"seat": 12}), Call("pay")]), streamed)
    assert replayed(body) == body
    assert WORDS in json.dumps(body.stored())


@pytest.mark.parametrize(
    "content", [b"", b"Hi\n", b"[]", b"\x00\x00\x00 ftyp\xff", b"\x1f\x8b\xff"]
)
def test_any_other_body_comes_back_the_same(content):
    assert restored(parsed(content, "").stored())[1] == content


def test_an_array_of_pieces_has_its_text_whole():
    pieces = [{"candidates": [{"content": {"parts": [{"text": t}]}}]} for t in ("He", "llo")]
    stored = parsed(json.dumps(pieces).encode(), "application/json").stored()
    assert stored["texts"] == ["Hello"]
    assert json.loads(restored(stored)[1]) == pieces


def test_an_error_in_amazons_stream_comes_back_the_same():
    content = aws_event({"throttlingException": {"message": "Slow"}})
    body = parsed(content, "application/vnd.amazon.eventstream")
    assert replayed(body) == body
    assert b"throttlingException" in restored(body.stored())[1]


def test_tokens_share_one_event():
    tokens = [
        chunk({"content": f"w{n} "}, created=n, obfuscation="x" * (n % 5)) for n in range(300)
    ]
    body = stream_of(chunk({"role": "assistant", "content": ""}), *tokens, "[DONE]")
    assert len(body.stored()["events"]) == 3
    assert replayed(body) == body


def test_texts_that_come_interleaved_are_each_whole():
    pieces = [chunk({"content": f"{'ab'[n % 2]}{n}"}, n % 2) for n in range(6)]
    body = stream_of(*pieces)
    stored = body.stored()
    assert (stored["texts"], len(stored["events"])) == (["a0a2a4", "b1b3b5"], 2)
    assert replayed(body) == body


def test_calls_that_have_one_index_are_told_apart_by_their_ids():
    calls = [{"id": "a", "function": {"arguments": "{"}}, {"function": {"arguments": "}"}}]
    calls.append({"id": "b", "function": {"arguments": "[]"}})
    body = stream_of(*(chunk({"tool_calls": [{"index": 0, **call}]}) for call in calls))
    assert body.stored()["texts"] == ["{}", "[]"]


@pytest.mark.parametrize("text", ["", "H", "Hello, and much more"])
def test_a_text_may_change_its_length(text):
    stored = stream_of(chunk({"content": "He"}), chunk({"content": "llo"})).stored()
    pieces = restored(stored | {"texts": [text]})[0].pieces
    assert [piece["choices"][0]["delta"]["content"] for piece in pieces] == [text[:2], text[2:]]


@pytest.mark.parametrize(
    "damage", [{"texts": []}, {"events": 3}, {"events": [{}]}, {"order": [5]}, {"stream": "new"}]
)
def test_a_damaged_stream_is_an_error(damage):
    with pytest.raises(DamagedReplyError):
        restored(stream_of(chunk({"content": "Hi"})).stored() | damage)


@each_form
def test_words_are_cut_off_halfway(path, streamed):
    cut = body_of(path, Reply(WORDS), streamed).cut_off()
    span = span_of(cut)
    assert span.output_messages[0].content == WORDS[: len(WORDS) // 2]
    assert span.finish_reason.lower() in OUT_OF_TOKENS
    assert WORDS not in json.dumps(cut.stored())


@each_form
def test_a_call_is_cut_off_halfway(path, streamed):
    reply = Reply(WORDS, [Call("book", {"seat": 12, "name": "Alexandra"})])
    cut = body_of(path, reply, streamed).cut_off()
    assert span_of(cut).finish_reason.lower() in OUT_OF_TOKENS
    assert WORDS in json.dumps(cut.stored())
    assert "Alexandra" not in json.dumps(cut.stored())


@pytest.mark.parametrize("streamed", [False, True])
def test_ollamas_reply_is_cut_off(streamed):
    span = span_of(ollama_body(streamed).cut_off())
    assert (span.output_messages[0].content, span.finish_reason) == (WORDS[:11], "length")
    with_a_call = ollama_body(streamed, tool_calls=[{"function": {"name": "book"}}])
    assert not span_of(with_a_call.cut_off()).output_messages[0].tool_calls


def test_a_reply_in_an_unknown_form_cannot_be_cut_off():
    assert parsed(b'{"generation": "Hello"}', "").cut_off() is None
