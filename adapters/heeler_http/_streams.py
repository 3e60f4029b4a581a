"""A stream as a cassette keeps it: with each text whole, and with no line for each token.

A secret or a UUID that was split over events must be seen whole, to be masked or replaced. So the
texts are kept beside the events, and the events that differ only in their bit of text are one::

    "texts": ["Your order is refunded."],
    "events": [{"times": 3, "data": {"delta": {"$from_text": 0, "sizes": [4, 9, 10]}}}]

A counter or some padding that changes from one such event to the next is ``{"$varies": [...]}``.
If the texts came interleaved, ``order`` says which of the events came at each point.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from heeler.plugin import as_text, snapshot
from heeler_payloads.streamed_texts import streamed_texts
from heeler_payloads.values import Json

_FROM_TEXT = "$from_text"
_VARIES = "$varies"
_VARYING_WORDS = ("created_at", "id", "obfuscation", "p")
"""The keys of words that may be new in every event. They are kept on one line, between spaces."""

_Bits = dict[int, list[str]]
"""For each ``$from_text`` marker, by its ``id``, the bits of text that it stands for."""


def packed(events: list[Json]) -> Json:
    """Return the ``texts``, the ``events`` and perhaps the ``order`` of a stream."""
    events = snapshot(events)
    texts = []
    has_text = set()
    for number, bits in enumerate(streamed_texts([event["data"] for event in events])):
        texts.append("".join(bit.text for bit in bits))
        for bit in bits:
            bit.holder[bit.key] = {_FROM_TEXT: number, "sizes": [len(bit.text)]}
            has_text.add(bit.piece)

    groups: dict[str | int, list[Json]] = {}
    shapes = [as_text(_shape(e)) if i in has_text else i for i, e in enumerate(events)]
    for shape, event in zip(shapes, events, strict=True):
        groups.setdefault(shape, []).append(event)
    numbers = {shape: number for number, shape in enumerate(groups)}
    order = [numbers[shape] for shape in shapes]

    stream: Json = {"texts": texts} if texts else {}
    stream["events"] = [
        {"times": len(group), **_merged(group)} if isinstance(shape, str) else group[0]
        for shape, group in groups.items()
    ]
    return stream if order == sorted(order) else stream | {"order": order}


def _shape(value: Any, key: str = "") -> Any:
    """Return what must be the same in the events that are kept as one."""
    if isinstance(value, dict):
        if _FROM_TEXT in value:
            return {_FROM_TEXT: value[_FROM_TEXT]}
        return {name: _shape(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_shape, value))
    if type(value) in (int, float):
        return 0
    return "" if key in _VARYING_WORDS and isinstance(value, str) and " " not in value else value


def _merged(values: list[Any]) -> Any:
    """Return one value that stands for several of the same shape."""
    first = values[0]
    if isinstance(first, dict):
        if _FROM_TEXT in first:
            return first | {"sizes": [value["sizes"][0] for value in values]}
        return {key: _merged([value[key] for value in values]) for key in first}
    if isinstance(first, list):
        return [_merged(list(items)) for items in zip(*values, strict=True)]
    if values.count(first) == len(values):
        return first
    return {_VARIES: " ".join(values) if isinstance(first, str) else values}


def unpacked(stream: Json) -> list[Json]:
    """Return a stream's events. They may share their parts, and so must not be changed."""
    merged = stream["events"]
    in_sequence = [n for n, event in enumerate(merged) for _ in range(event.get("times", 1))]
    order = stream.get("order", in_sequence)
    if sorted(order) != in_sequence:
        raise ValueError("its order does not list each event")
    bits = _cut_texts(stream, order)
    groups = [iter(_repeats_of(event, bits)) for event in merged]
    return [next(groups[number]) for number in order]


def _cut_texts(stream: Json, order: list[int]) -> _Bits:
    """Cut up the texts. Masking may change a text's length, so its last bit takes the rest."""
    markers = [list(_markers_in(event)) if "times" in event else [] for event in stream["events"]]
    bits: _Bits = defaultdict(list)
    positions: Counter[int] = Counter()
    latest: dict[int, list[str]] = {}
    for number in order:
        for marker in markers[number]:
            text = marker[_FROM_TEXT]
            own = latest[text] = bits[id(marker)]
            start = positions[text]
            positions[text] += marker["sizes"][len(own)]
            own.append(stream["texts"][text][start : positions[text]])
    for text, own in latest.items():
        own[-1] += stream["texts"][text][positions[text] :]
    return bits


def _markers_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict) and _FROM_TEXT in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _markers_in(item)


def _repeats_of(event: Json, bits: _Bits) -> list[Json]:
    if "times" not in event:
        return [event]
    fields = {key: value for key, value in event.items() if key != "times"}
    return _separated(fields, event["times"], bits)


def _separated(value: Any, times: int, bits: _Bits) -> list[Any]:
    """Return the several values that one stands for. This undoes ``_merged``."""
    if not (value and isinstance(value, dict | list)):
        return [value] * times
    if isinstance(value, list):
        columns = [_separated(item, times, bits) for item in value]
        return list(map(list, zip(*columns, strict=True)))
    if _FROM_TEXT in value:
        return bits[id(value)]
    if _VARIES in value:
        each = value[_VARIES].split(" ") if isinstance(value[_VARIES], str) else value[_VARIES]
        return [each[index % len(each)] for index in range(times)]  # masking may have joined some
    columns = [_separated(item, times, bits) for item in value.values()]
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
