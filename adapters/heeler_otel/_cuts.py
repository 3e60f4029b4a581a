"""Text that a length limit cut off, which counts as not recorded.

OpenTelemetry cuts a value silently. A live span knows its limit. For an export, the limit is
guessed from the longest values. Each value of that length is marked before its span is translated,
so that whichever field it ends up in can be given the right gap.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from msgspec import Struct

from heeler.plugin import Gap, Message, Span, as_text, parse_json

CUT = " [cut off by a length limit]"
_RAISE_LIMIT = "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
# The start of a JSON object, or of a list of objects or strings.
_OPENS_JSON = re.compile(r'\s*(?:\[\s*)*\{\s*"|\s*\[\s*"')
# A model or a tool wrote what is under these keys, and may have broken off by itself.
_AUTHORED = re.compile(r"(?:arguments(?:_json)?|args|content|text|result|object)$")
_SHORTEST_GUESS = 100  # shorter texts are too often equally long by chance
_SENTENCE_ENDS = tuple(".!?)]}\"'\n\u3002")
# An ending such as "[truncated]". Only replies are tested, since a tool may write it by itself.
_TRUNCATION_MARK = re.compile(r"(?i)[\[<(][\s.]*truncated\b[^\]>)]{0,60}[\]>)][\s.]*\Z")


class Longest(Struct, omit_defaults=True):
    """The length of some spans' longest texts, and the signs that those texts were cut."""

    length: int
    count: int = 0
    """How many of the texts are not whole JSON, and so may be cut. The fields below are theirs."""
    openings: frozenset[str] = frozenset()
    """The first characters of the texts. Two are enough to show that they differ."""
    is_broken_json: bool = False
    is_instrumentations: bool = False
    """The broken JSON was written by the instrumentation, and not by a model or a tool."""
    ends_early: bool = False
    """One of them ends in the middle of its JSON or of a sentence."""


def longest_in(spans: list[Span]) -> Longest:
    """Describe the longest texts among the attributes of some spans and of their events."""
    holders = [span.attributes for span in spans]
    holders += [event.attributes for span in spans for event in span.events]
    longest: list[str] = []
    length = 0
    for holder in holders:
        for value in holder.values():
            if type(value) is str and len(value) >= length:
                if len(value) > length:
                    longest = []
                    length = len(value)
                longest.append(value)
    # The usual longest is a list of messages, whose end shows that it is whole without decoding it.
    suspects = [text for text in longest if not (text.endswith("]}]") or _is_whole_json(text))]
    if not suspects:
        return Longest(length)
    broken = [text for text in suspects if _OPENS_JSON.match(text)]
    return Longest(
        length,
        count=len(suspects),
        openings=frozenset(sorted({text[:8] for text in suspects})[:2]),
        is_broken_json=bool(broken),
        is_instrumentations=bool(broken) and any(_is_written_as_json(broken, h) for h in holders),
        ends_early=bool(broken) or not all(text.endswith(_SENTENCE_ENDS) for text in suspects),
    )


def limit_shown_by(parts: Collection[Longest]) -> int | None:
    """Guess the limit that a trace's values were cut to, or return None if none seem cut.

    Broken JSON that the instrumentation wrote settles it. Otherwise it takes two of three signs:
    unrelated texts have that length, the length is a round number, and a text ends early.
    """
    limit = max([part.length for part in parts], default=0)
    longest = [part for part in parts if part.length == limit and part.count]
    if not longest:
        return None
    if any(part.is_instrumentations for part in longest):
        return limit
    are_several = sum(part.count for part in longest) > 1
    if limit < _SHORTEST_GUESS or not (are_several or any(p.is_broken_json for p in longest)):
        return None
    # Texts from one template are equally long too, but they open alike.
    are_unrelated = len({opening for part in longest for opening in part.openings}) > 1
    is_all_ones = limit.bit_count() == limit.bit_length()  # such as 255 or 4095
    is_round = limit % 100 == 0 or limit % 64 == 0 or is_all_ones
    ends_early = any(part.ends_early for part in longest)
    signs = [are_unrelated, is_round, ends_early]
    return limit if signs.count(True) >= 2 else None


def mark_cuts(span: Span, limit: int) -> bool:
    """Mark each text that is as long as the limit allows, and say whether there is any."""
    holders = [span.attributes, *(event.attributes for event in span.events)]
    return sum(_mark(holder, limit) for holder in holders) > 0


def report_cuts(span: Span) -> None:
    """Take the marked texts out of a translated span's fields, and say what is missing."""
    for gap in set(_forget_cuts(span)):
        span.gaps[gap] = f"a text of span {span.id} is cut off; {_RAISE_LIMIT}"


def report_truncation_mark(span: Span) -> None:
    """Treat as not recorded a reply that ends in a mark such as ``[truncated]``."""
    for message in span.output_messages or ():
        if message.content and message.role == "assistant":
            end = message.content[-80:]
            if "truncated" in end.lower() and _TRUNCATION_MARK.search(end):
                message.content = None
                span.gaps["output"] = f"the reply of span {span.id} is truncated; record all of it"


def note_unreadable(span: Span, *, is_reply: bool) -> None:
    """Report messages whose JSON cannot be read.

    They may hold tool calls, so this is the gap ``steps`` too. The exception is the prompt of a
    model call inside a run, which only repeats calls that have spans of their own.
    """
    why = f"the messages of span {span.id} are cut off or not JSON; if cut off, {_RAISE_LIMIT}"
    span.gaps["output" if is_reply else "input"] = why
    if is_reply or span.parent_id is None or span.kind != "llm":
        span.gaps["steps"] = why


def _is_whole_json(text: str) -> bool:
    return text.endswith(("}", "]")) and parse_json(text) is not text


def _is_written_as_json(texts: list[str], attributes: dict[str, Any]) -> bool:
    """Say whether one of the texts is under a key where the instrumentation writes the JSON."""
    if attributes.get("openinference.span.kind") == "TOOL":
        return False
    return any(value in texts and not _AUTHORED.search(key) for key, value in attributes.items())


def _mark(holder: Any, limit: int) -> int:
    """Mark the texts at the limit throughout a dict or a list, and return how many there were."""
    count = 0
    for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if isinstance(value, dict | list):
            count += _mark(value, limit)
        elif isinstance(value, str) and _is_at_limit(value, limit) and not _is_whole_json(value):
            holder[key] = value + CUT
            count += 1
    return count


def _is_at_limit(text: str, limit: int) -> bool:
    """Say whether a text is as long as the limit. JavaScript counts its length in UTF-16."""
    is_wide = limit // 2 <= len(text) < limit and not text.isascii()
    return len(text) == limit or (is_wide and len(text.encode("utf-16-le")) == 2 * limit)


def _is_cut(value: Any) -> bool:
    return value is not None and CUT in as_text(value)


def _forget_cuts(span: Span) -> Iterator[Gap]:
    """Empty each field that holds a marked text, and yield the gap that this leaves."""
    if CUT in span.name:
        yield "steps"
    for message in span.input_messages or ():
        yield from _forget_in(message, is_reply=False)
    for message in span.output_messages or ():
        yield from _forget_in(message, is_reply=True)
    is_tool = span.kind in ("tool", "mcp")
    if _is_cut(span.input):
        span.input = None
        if is_tool:
            yield "arguments"
    if is_tool and _is_cut(span.output):
        if span.status == "ok" and _OPENS_JSON.match(as_text(span.output)):
            yield "tool_errors"  # an error flag may have been in the part that was cut
        span.output = None
        yield "results"
    elif span.kind in ("llm", "agent", "custom") and _returned_a_cut_text(span):
        span.output = None
        yield "output"
    if _is_cut(documents := span.attributes.get("documents")):
        whole = [d for d in documents if not _is_cut(d)] if isinstance(documents, list) else None
        span.attributes["documents"] = whole
        yield "results"


def _returned_a_cut_text(span: Span) -> bool:
    """Say whether a span's output is marked. A chain's may still be among its attributes."""
    values = (span.output, span.attributes.get("output.value"))
    return span.output_messages is None and any(map(_is_cut, values))


def _forget_in(message: Message, *, is_reply: bool) -> Iterator[Gap]:
    """Empty a message's marked fields, and yield the gaps that this leaves.

    An earlier reply in a prompt leaves no gap, since that reply has a span of its own.
    """
    if _is_cut(message.content):
        message.content = None
        if message.role != "assistant":
            yield "results" if message.role == "tool" else "input"
        elif is_reply:
            yield "output"
    for call in message.tool_calls:
        if CUT in call.name:
            yield "steps"
        if _is_cut(call.arguments):
            call.arguments = None
            if is_reply:
                yield "arguments"
