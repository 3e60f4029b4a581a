"""A cassette's file: short, stable, and refused with a reason if it cannot be used."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, strategies as st

import heeler
from heeler_toolkit._cassettes import file
from heeler_toolkit._cassettes.volatile import Clock
from helpers.stand_ins import Model, marked

POLICY = "You run a shop. Refunds are allowed for 30 days, and never for more than was paid."


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def converse(steps):
    page = marked("page", lambda number: f"Page {number} says: {'so on ' * 20}", [])
    model = Model("Go on.")
    history = ["Hi"]
    for number in range(steps):
        system = f"{POLICY} It is {datetime.now(UTC).isoformat()}."
        model.ask(system, *history, tools=[{"name": "page", "description": POLICY.upper()}])
        history.append(page(number=number))


@pytest.fixture
def recorded(path):
    with heeler.cassette(path, "record"):
        converse(2)
    return path


def test_each_message_is_in_the_file_once_even_if_it_tells_the_time(path):
    with heeler.cassette(path, "record"):
        converse(30)
    text = path.read_text()
    assert [text.count(each) for each in (POLICY, POLICY.upper(), '"Hi"', "Page 3 ")] == [1] * 4
    assert len(text.splitlines()) < 30 * 25
    with heeler.cassette(path):
        converse(30)


def test_recording_again_changes_only_the_times(recorded, tmp_path):
    with heeler.cassette(tmp_path / "again.json", "record"):
        converse(2)
    pairs = zip(*(p.read_text().splitlines() for p in tmp_path.iterdir()), strict=True)
    year = str(datetime.now(UTC).year)[:3]
    assert all(year in first for first, second in pairs if first != second)


words = st.sampled_from(["$same", "$$same", "items", "a/b", "~1", "", "steps", POLICY, "request"])
data = st.recursive(
    words | st.integers(0, 2) | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=3),
    max_leaves=12,
)


@given(parts=st.lists(data, min_size=1, max_size=3), picks=st.lists(st.lists(st.integers(0, 2))))
def test_any_request_is_read_back_as_it_was(tmp_path_factory, parts, picks):
    requests = [[{"m": parts[pick % len(parts)]} for pick in each] for each in picks]
    calls = [file.Entry(model="/chat", request=each, reply=parts) for each in requests]
    path = tmp_path_factory.getbasetemp() / "any.json"
    file.write(path, file.Contents(clock=Clock.start(), calls=calls), [])
    assert file.read(path).contents.calls == calls
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert file.read(path).contents.calls == calls


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=4).encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    ],
)
def test_a_file_as_tools_save_it_replays_the_same(recorded, save):
    before = file.read(recorded).contents
    recorded.write_bytes(save(recorded.read_text()))
    assert file.read(recorded).contents == before


def edited(change):
    def edit(text):
        document = json.loads(text)
        change(document)
        return json.dumps(document)

    return edit


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda text: "", "damaged"),
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: f"<<<<<<< HEAD\n{text}", "damaged"),
        (lambda text: "[]", "not a cassette"),
        (lambda text: '{"calls": []}', "not a cassette"),
        (edited(lambda d: d.update(heeler_cassette=2)), "version 2.*upgrade Heeler"),
        (edited(lambda d: d.update(calls={})), "damaged.*calls"),
        (edited(lambda d: d["calls"][0].pop("reply")), "has no result"),
        (edited(lambda d: d["calls"][-1].pop("returns")), "has no result"),
        (edited(lambda d: d["calls"][1].pop("tool")), "needs one of"),
        (edited(lambda d: d["calls"][1].update(steps=[{"id": "1"}])), "damaged"),
        (edited(lambda d: d["calls"][0].update(reply={"$same": "/calls/9"})), "damaged"),
        (edited(lambda d: d["calls"][0].update(reply={"$same": "/calls/0"})), "damaged"),
        (edited(lambda d: d["calls"][0].update(reply={"$same": 3})), "damaged"),
        (edited(lambda d: d.update(from_trace=True)), "use the mode live-model"),
    ],
)
def test_a_cassette_that_cannot_be_used_is_refused_before_the_block(recorded, damage, problem):
    recorded.write_text(damage(recorded.read_text()))
    with pytest.raises(heeler.HeelerError, match=rf"run\.json: .*{problem}"):
        heeler.cassette(recorded).__enter__()


def test_an_absent_cassette_says_how_to_record_it(path):
    with pytest.raises(heeler.HeelerError, match=r'no such cassette.*mode="record"'):
        heeler.cassette(path).__enter__()


def test_a_place_that_cannot_be_written_is_refused_before_anything_runs(recorded):
    with pytest.raises(heeler.HeelerError, match="cannot be written"):
        heeler.cassette(recorded / "inside.json", "record").__enter__()
