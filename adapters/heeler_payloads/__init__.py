"""What providers say, read in one place for every envelope, dialect and hook.

A payload is a provider's own request, reply, message or usage, as plain JSON data. Any payload may
be in any envelope, so nothing here asks which provider wrote it: each message, and each part of a
message, is read by its own shape. What is not understood and could be a tool call gives the gap
``steps``. No provider's SDK is needed.

``model_calls`` fills in a span from a request and a reply, and ``transcripts`` makes spans of a
saved conversation. Both give each message to ``messages``, which gives each part to the reader that
``providers`` finds for it. The readers add what they find to a ``Reading``. ``content`` reads the
parts that all providers have, and ``usage`` reads token counts. ``conventions``, ``langgraph`` and
``openai_agents`` hold what several adapters must know about frameworks.

To add a provider, write a module like ``bedrock``, and list it in ``providers.PROVIDERS``. The
module defines whichever of these it needs:

``PARTS``
    For each ``type`` of part in a message's content, a function that takes the part and a
    ``Reading``, and calls the reading's ``say``, ``think``, ``call`` or ``result``. Use ``ignore``
    for a part that holds nothing. A message that is text, or has its calls in ``tool_calls`` as
    Chat Completions does, is read already.
``KEYED_PARTS``
    The same for parts that have no type, by the key that says what they are, in snake case.
``reply_in(value)``
    A ``Reply`` that says where a whole response keeps its messages, model and usage, or None if the
    value is not this provider's response.
``is_piece``, ``is_last_piece`` and ``join_pieces``
    If it streams: how a stream's pieces add up to a response. See ``providers.Streaming``.

Payloads are unchecked, so take values out of them with the functions in ``values``. What all
providers share is in tables, to which a new one may have to add:

- ``usage``: the keys of token counts.
- ``messages``: the names of roles, and a message's keys beside its content. An unknown key that
  looks like a call's, such as ``tool_plan``, gives the gap ``steps``.
- ``model_calls``: the keys under which a request has its prompt and its model.
- ``heeler._assembly.finish_reasons``: what each finish reason means. A reply that was cut off for
  a reason that is not listed there counts as whole.
"""

from heeler_payloads.content import result_text
from heeler_payloads.conventions import QUESTION_KEYS, control_flow_status, mcp_failed
from heeler_payloads.messages import (
    ROLES,
    is_by_model,
    is_conversation,
    is_entry,
    is_message,
    read_message,
    read_messages,
    read_prompt,
    read_tool_result,
    role_of,
)
from heeler_payloads.model_calls import (
    CUT_OFF_GAP,
    as_reply,
    describe_request,
    error_text,
    instructions_of,
    is_reply,
    is_request,
    prompt_of,
    read_reply,
    read_request,
    tool_names,
)
from heeler_payloads.providers import join_stream, pieces_in, reply_in, stream_provider_of
from heeler_payloads.reading import Reading, Reply
from heeler_payloads.transcripts import Segment, Transcript, segments_in
from heeler_payloads.usage import read_usage, set_service_tier

__all__ = [
    "CUT_OFF_GAP",
    "QUESTION_KEYS",
    "ROLES",
    "Reading",
    "Reply",
    "Segment",
    "Transcript",
    "as_reply",
    "control_flow_status",
    "describe_request",
    "error_text",
    "instructions_of",
    "is_by_model",
    "is_conversation",
    "is_entry",
    "is_message",
    "is_reply",
    "is_request",
    "join_stream",
    "mcp_failed",
    "pieces_in",
    "prompt_of",
    "read_message",
    "read_messages",
    "read_prompt",
    "read_reply",
    "read_request",
    "read_tool_result",
    "read_usage",
    "reply_in",
    "result_text",
    "role_of",
    "segments_in",
    "set_service_tier",
    "stream_provider_of",
    "tool_names",
]
