"""The hash of what went into a run or a call, and the length of what came out.

They are all that the watchdog needs of text, so a trace may state them and keep none.
"""

import json
from hashlib import sha256
from typing import Any, NamedTuple

from heeler._json import as_text
from heeler._schema.trace import AgentTrace, ToolCall

# The keys of a trace's metadata that hold its digests.
INPUT_HASH_KEY = "heeler.input_hash"
OUTPUT_LENGTH_KEY = "heeler.output_length"
CALLS_KEY = "heeler.call_digests"
ARGUMENTS_KEY = "arguments"
"""The attribute in which a watched function's span keeps the arguments that were hashed."""
# The reasons for the gaps of a trace that has lost its text.
WITHHELD = 'only hashes and sizes were kept; record with keep="all" or "redacted"'
TOO_LARGE = "there was no room for the run's text, so only hashes and sizes were kept"


class Digest(NamedTuple):
    input_hash: str | None
    output_length: int | None


def has_only_hashes(trace: AgentTrace) -> bool:
    """Say whether a trace was kept without its text. Its spans cannot then be assembled again."""
    return trace.gaps.get("input") in (WITHHELD, TOO_LARGE)


def hash_of(value: Any) -> str | None:
    """Return 16 hex digits of the SHA-256 of text, or of the JSON of a value with sorted keys."""
    if value is None:
        return None
    if not isinstance(value, str):
        value = json.dumps(json.loads(as_text(value)), sort_keys=True)
    return sha256(value.encode(errors="replace")).hexdigest()[:16]


def run_digest(trace: AgentTrace) -> Digest:
    """Return the digest that a trace states, or else that of its input and its output."""
    stated = _valid(trace.metadata.get(INPUT_HASH_KEY), trace.metadata.get(OUTPUT_LENGTH_KEY))
    length = stated.output_length if trace.output is None else len(trace.output)
    return Digest(stated.input_hash or hash_of(trace.input), length)


def call_digests(trace: AgentTrace) -> list[Digest]:
    """Return a digest for each of a trace's calls, as stated or else worked out."""
    stated = trace.metadata.get(CALLS_KEY)
    pairs = list(filter(_is_pair, stated)) if isinstance(stated, list) else []
    if len(pairs) == len(trace.tool_calls):
        return [_valid(*pair) for pair in pairs]
    return list(map(_of_call, trace.tool_calls))


def _of_call(call: ToolCall) -> Digest:
    return Digest(
        hash_of(call.raw_arguments if call.arguments is None else call.arguments),
        None if call.output is None else len(as_text(call.output)),
    )


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _valid(input_hash: Any, length: Any) -> Digest:
    """Metadata can hold anything, so a stated value that is no hash or no length is dropped."""
    is_hash = isinstance(input_hash, str) and input_hash.isalnum() and len(input_hash) <= 64
    is_length = isinstance(length, int | float) and 0 <= length < 2**53
    return Digest(input_hash if is_hash else None, int(length) if is_length else None)
