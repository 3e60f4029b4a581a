"""OTLP protobuf in each framing, whole and damaged."""

import random
import tracemalloc

import pytest

import heeler
from heeler_otel._envelopes import protobuf
from heeler_otel._envelopes.protobuf import SIZED, VARINT, fields, varint
from helpers.otel_envelopes import assert_same, content, load_damaged

REQUEST = content("sdk/request.pb.gz")
TRACE_ID = bytes(range(1, 17))


def number(value):
    low = value & 0x7F
    rest = value >> 7
    return bytes([low | 0x80]) + number(rest) if rest else bytes([low])


def sized(field, *parts):
    data = b"".join(parts)
    return number(field << 3 | SIZED) + number(len(data)) + data


def request_with(value, name=b"step"):
    """Return a request of one span, whose attribute "a" is this encoded ``AnyValue``."""
    attribute = sized(9, sized(1, b"a"), sized(2, value))
    span = sized(2, sized(1, TRACE_ID), sized(2, TRACE_ID[:8]), sized(5, name), attribute)
    return sized(1, sized(2, span))


def batches():
    data = content("sdk/delimited.pb.gz")
    found = []
    while data:
        length, start = varint(data, 0)
        found.append(data[start : start + length])
        data = data[start + length :]
    return found


def backwards(data, depth):
    """Write the fields of the outer messages in reverse, as the Collector does."""
    written = []
    for field, wire_type, value, _ in fields(memoryview(data)):
        if wire_type == SIZED:
            inner = depth and (field == 2 or depth == 3)
            written.append(sized(field, backwards(value, depth - 1) if inner else bytes(value)))
        else:
            encoded = number(value) if wire_type == VARINT else bytes(value)
            written.append(number(field << 3 | wire_type) + encoded)
    return b"".join(reversed(written))


FRAMINGS = {
    "back to back": lambda request: request,
    "collector": lambda request: len(request).to_bytes(4) + request,
    "varint": lambda request: number(len(request)) + request,
}
each_framing = pytest.mark.parametrize("frame", FRAMINGS.values(), ids=FRAMINGS)


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "spans").write_bytes(data)
        return tmp_path / "spans"

    return save


def span_ids(traces):
    return {span.id for trace in traces for span in trace.spans}


@each_framing
def test_shuffled_and_repeated_requests(frame, saved):
    requests = [*batches(), *batches()[::2]]
    random.Random(0).shuffle(requests)
    requests.insert(2, b"")
    assert_same(heeler.load(saved(b"".join(map(frame, requests)))))


@each_framing
def test_the_order_of_fields_does_not_matter(frame, saved):
    traces = list(heeler.load(saved(frame(backwards(REQUEST, 3)))))
    assert_same(traces)
    assert {trace.metadata["service.name"] for trace in traces} == {"trip-planner"}


@pytest.mark.parametrize(
    ("encoded", "value"),
    [
        (b"\x18" + number(2**63 - 1), 2**63 - 1),
        (b"\x18" + number(2**64 - 5), -5),
        (b"\x10\x00", False),
        (b"\x21" + bytes.fromhex("000000000000f87f"), "nan"),
        (sized(1, b"Hi \xed\xa0\xbd"), "Hi \ufffd"),
        (sized(7, b"\x89PNG"), "[binary]"),
        (sized(5, sized(1, b"\x18\x01"), sized(1)), [1, None]),
        (sized(6, sized(1, sized(1, b"k"), sized(2, sized(1, b"v")))), {"k": "v"}),
        (sized(99, b"of a later release") + sized(1, b"kept"), "kept"),
    ],
)
def test_each_type_of_value(encoded, value):
    [entry] = protobuf.read_request(request_with(encoded))
    assert (entry.trace_id, entry.span.attributes) == (TRACE_ID.hex(), {"a": value})


@each_framing
def test_a_cut_off_file_gives_up_its_whole_spans(frame, saved):
    whole = {trace.id: trace for trace in heeler.load(saved(REQUEST))}
    traces, error = load_damaged(saved(frame(REQUEST)[:-20]))
    assert "spans: byte 0: not valid OTLP protobuf: it is cut off" in error
    assert len(span_ids(whole.values()) - span_ids(traces.values())) == 1
    poorer = [trace for trace in traces.values() if len(trace.spans) < len(whole[trace.id].spans)]
    assert ["steps" in trace.gaps for trace in poorer] == [True]


@each_framing
def test_a_killed_writer_costs_nothing_that_its_successor_appends(frame, saved):
    first, *rest = map(frame, batches())
    expected = span_ids(heeler.load(saved(b"".join(rest))))
    for cut in range(40, len(first), 211):
        traces, _ = load_damaged(saved(first[:cut] + b"".join(rest)))
        assert span_ids(traces.values()) >= expected


def test_a_corrupt_span_costs_only_itself(saved):
    whole = list(heeler.load(saved(REQUEST)))
    traces, error = load_damaged(saved(REQUEST.replace(b"policies", b"polic\xffes")))
    assert "a string is not UTF-8" in error
    assert [trace.name for trace in traces.values() if "steps" in trace.gaps] == ["plan trip"]
    assert len(span_ids(whole) - span_ids(traces.values())) == 1


def test_zeros_left_by_a_crash_are_reported(saved):
    first, *rest = map(FRAMINGS["collector"], batches())
    traces, error = load_damaged(saved(first + bytes(4096) + b"".join(rest)))
    assert "all zeros" in error
    assert span_ids(traces.values()) == span_ids(heeler.load(saved(REQUEST)))


def test_deep_nesting_is_refused(saved):
    value = b""
    for _ in range(2000):
        value = sized(5, sized(1, value))
    traces, error = load_damaged(saved(REQUEST + request_with(value)))
    assert ("nested too deeply" in error, len(traces)) == (True, 3)


def test_a_length_that_lies_allocates_nothing(saved):
    path = saved(REQUEST + b"\n" + number(400 << 20) + b"\x12" + number(300 << 20))
    load_damaged(path)  # so that imports are not measured
    tracemalloc.start()
    traces, error = load_damaged(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ("cut off" in error, len(traces)) == (True, 3)
    assert peak < 20 << 20


@each_framing
def test_a_mutated_file_never_loses_a_span_in_silence(frame, saved):
    data = b"".join(map(frame, batches()))
    expected = len(span_ids(heeler.load(saved(data))))
    chance = random.Random(len(data))
    # Most of the file is text, so aim at the bytes around each span's start.
    starts = [index for index in range(len(data)) if data.startswith(b"\n\x10", index)]
    for _ in range(60):
        mutated = bytearray(data)
        mutated[chance.choice(starts) + chance.randint(-8, 1)] = chance.randrange(256)
        try:
            traces = list(heeler.load(saved(mutated)))
        except heeler.HeelerError:
            continue
        assert len(span_ids(traces)) == expected


@pytest.mark.parametrize("data", [b"\n\nNotes\n", b'\n{\n "a": 1}', b"\n\x04\n\x02hi", bytes(64)])
def test_other_files_are_not_claimed(data, saved):
    with pytest.raises(heeler.HeelerError) as raised:
        list(heeler.load(saved(data)))
    assert "OTLP" not in str(raised.value)


def test_mending_half_an_emoji_leaves_ids_with_the_same_bytes_alone():
    half = b"\xed\xa0\xbd"
    span = sized(2, sized(1, half + bytes(13)), sized(2, half + bytes(5)), sized(5, half))
    [entry] = protobuf.read_request(sized(1, sized(2, span)))
    assert (entry.trace_id[:6], entry.span.id[:6], entry.span.name) == (
        "eda0bd",
        "eda0bd",
        "\ufffd",
    )


def test_a_log_record_may_have_its_event_name_in_a_field():
    ids = sized(9, TRACE_ID), sized(10, TRACE_ID[:8])
    record = sized(2, sized(5, sized(1, b"Pay.")), *ids, sized(12, b"gen_ai.user.message"))
    [entry] = protobuf.read_request(sized(1, sized(2, record)))
    assert (entry.event.name, entry.event.attributes) == (
        "gen_ai.user.message",
        {"content": "Pay."},
    )
