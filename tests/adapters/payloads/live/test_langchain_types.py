"""Every message and content block that langchain-core defines, so that a new one fails here."""

import json
from typing import get_args, get_type_hints

import pytest
from langchain_core import messages as lc
from langchain_core.load import dumpd
from langchain_core.messages import content

from heeler_payloads import read_messages
from heeler_payloads.langchain import as_plain_message, fields_of, is_own_message, join_pieces

HOSTED = {"type": "server_tool_call", "id": "1", "name": "pay", "args": {"bill": 4}}
PAYS = [("assistant", None, [("pay", {"bill": 4})])]
PAYS_AS_TEXT = [("assistant", None, [("pay", '{"bill": 4}')])]
# Each type of block, with its other fields and what a reply that has only that block reads as.
BLOCKS = {
    "text": ({"text": "Hi"}, [("assistant", "Hi", [])]),
    "refusal": ({"refusal": "No"}, [("assistant", "No", [])]),
    "reasoning": ({"reasoning": "Hm"}, [("assistant", None, [])]),
    "tool_call": (HOSTED, PAYS),
    "server_tool_call": (HOSTED, PAYS),
    "tool_call_chunk": (HOSTED | {"args": '{"bill": 4}'}, PAYS_AS_TEXT),
    "invalid_tool_call": (HOSTED | {"args": '{"bill": 4}'}, PAYS_AS_TEXT),
    "server_tool_call_chunk": (HOSTED | {"args": '{"bill": 4}'}, PAYS_AS_TEXT),
    "server_tool_result": (
        {"tool_call_id": "1", "status": "success", "output": "paid"},
        [("tool", "paid", [])],
    ),
    "image": ({"base64": "AAAA"}, [("assistant", "(an image)", [])]),
    "audio": ({"base64": "AAAA"}, [("assistant", "(audio)", [])]),
    "video": ({"base64": "AAAA"}, [("assistant", "(a video)", [])]),
    "file": ({"base64": "AAAA"}, [("assistant", "(a file)", [])]),
    "text-plain": (
        {"text": "Terms", "mime_type": "text/plain"},
        [("assistant", "(a document)", [])],
    ),
    "non_standard": (
        {"value": {"type": "tool_use", "id": "1", "name": "pay", "input": {"bill": 4}}},
        PAYS,
    ),
}
# Each class of message, with the fields that it needs and the role that it reads as.
MESSAGES = {
    "HumanMessage": ({}, "user"),
    "AIMessage": ({}, "assistant"),
    "SystemMessage": ({}, "system"),
    "ToolMessage": ({"tool_call_id": "1"}, "tool"),
    "FunctionMessage": ({"name": "pay"}, "tool"),
    "ChatMessage": ({"role": "assistant"}, "assistant"),
}
FORMS = {
    "model_dump": lambda m: m.model_dump(),
    "dumpd": dumpd,
    "message_to_dict": lc.message_to_dict,
}


def types_in(union):
    members = (
        types_in(m) if get_args(m) else get_args(get_type_hints(m)["type"]) for m in get_args(union)
    )
    return {kind for kinds in members for kind in kinds}


def test_every_type_of_block_is_listed_here():
    assert types_in(content.ContentBlock) | content.KNOWN_BLOCK_TYPES <= BLOCKS.keys()
    assert types_in(content.Annotation) == {"citation", "non_standard_annotation"}


def test_every_class_of_message_is_listed_here():
    classes = {
        name
        for name in lc.__all__
        if isinstance(getattr(lc, name), type) and issubclass(getattr(lc, name), lc.BaseMessage)
    }
    assert {name.removesuffix("Chunk") for name in classes} == {
        *MESSAGES,
        "BaseMessage",
        "RemoveMessage",
    }


@pytest.mark.parametrize("kind", BLOCKS)
def test_a_block(kind):
    fields, expected = BLOCKS[kind]
    reading = read_messages([lc.AIMessage([fields | {"type": kind}]).model_dump()])
    said = [
        (m.role, m.content, [(c.name, c.arguments) for c in m.tool_calls]) for m in reading.messages
    ]
    assert (said, reading.gaps) == (expected, {})


def test_both_types_of_annotation_are_citations():
    notes = [
        content.create_citation(url="https://a.example", cited_text="8 kg"),
        {"type": "non_standard_annotation", "value": {"filename": "faq.txt"}},
    ]
    reply = lc.AIMessage([content.create_text_block("8 kg.", annotations=notes)])
    [said] = read_messages([reply.model_dump()]).messages
    assert [(c.source, c.quote) for c in said.citations] == [
        ("https://a.example", "8 kg"),
        ("faq.txt", None),
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", ["", "Chunk"])
@pytest.mark.parametrize("name", MESSAGES)
def test_a_message(name, suffix, form):
    fields, role = MESSAGES[name]
    saved = json.loads(json.dumps(FORMS[form](getattr(lc, name + suffix)(content="Hi", **fields))))
    reading = read_messages([saved])
    assert is_own_message(saved)
    assert ([(m.role, m.content) for m in reading.messages], reading.gaps) == ([(role, "Hi")], {})


@pytest.mark.parametrize("form", FORMS)
def test_an_order_to_remove_a_message_says_nothing(form):
    reading = read_messages([FORMS[form](lc.RemoveMessage(id="1"))])
    assert (reading.messages, reading.gaps) == ([], {})


CALL = {"name": "pay", "args": {"bill": 4}, "id": "1"}


@pytest.mark.parametrize(
    ("message", "is_plain"),
    [
        (lc.HumanMessage("Hi", name="ann"), True),
        (lc.SystemMessage("Be brief."), True),
        (lc.AIMessage("Hello", name="desk"), True),
        (lc.AIMessage("", tool_calls=[CALL, CALL | {"id": None}]), True),
        (lc.AIMessage("Paying.", tool_calls=[CALL], additional_kwargs={"refusal": None}), True),
        (lc.ToolMessage("paid", tool_call_id="1", name="pay"), True),
        (lc.ToolMessage("", tool_call_id="1"), True),
        (lc.ToolMessage("User rejected the tool call", tool_call_id="1", status="error"), True),
        (lc.ToolMessage('{"isError": true}', tool_call_id="1"), False),
        (lc.ToolMessage("Tool execution was not approved.", tool_call_id="1"), False),
        (lc.AIMessage(""), False),
        (lc.AIMessage("", additional_kwargs={"refusal": "No"}), False),
        (lc.AIMessage("Hi", invalid_tool_calls=[CALL | {"args": "{", "error": None}]), False),
        (
            lc.AIMessage(
                "Hi", response_metadata={"grounding_metadata": {"web_search_queries": ["a"]}}
            ),
            False,
        ),
        (lc.AIMessage([{"type": "text", "text": "Hi"}]), False),
    ],
)
def test_the_quick_reader_agrees_with_the_general_one_or_declines(message, is_plain):
    saved = message.model_dump()
    quick = as_plain_message(fields_of(saved)["role"], saved)
    assert [quick] == (read_messages([saved]).messages if is_plain else [None])


def test_chunks_join_as_langchain_adds_them_up():
    def chunk(*blocks, **fields):
        return lc.AIMessageChunk(list(blocks), **fields)

    def thinks(text):
        return {
            "type": "reasoning",
            "summary": [{"index": 0, "type": "summary_text", "text": text}],
            "index": 0,
        }

    chunks = [
        chunk(thinks("Let me ")),
        chunk(thinks("see.")),
        chunk({"type": "text", "text": "Pay", "index": 1}),
        chunk({"type": "text", "text": "ing.", "index": 1, "annotations": [{"url": "a"}]}),
        chunk({"type": "text", "index": 1, "annotations": [{"url": "b"}]}),
        chunk(tool_call_chunks=[{"name": "pay", "args": "", "id": "1", "index": 2}]),
        chunk(tool_call_chunks=[{"name": None, "args": '{"bill": 4}', "id": None, "index": 2}]),
    ]
    [joined] = read_messages([join_pieces(map(dumpd, chunks))]).messages
    [added] = read_messages([dumpd(sum(chunks[1:], chunks[0]))]).messages
    joined.tool_calls[0].arguments = json.loads(joined.tool_calls[0].arguments)
    assert joined == added
    assert (joined.thinking, joined.content, len(joined.citations)) == ("Let me see.", "Paying.", 2)
