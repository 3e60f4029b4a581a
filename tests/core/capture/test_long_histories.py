"""A run keeps each message once, in memory and when saved, and still has every whole prompt."""

import json
import pickle

import pytest

import heeler
from heeler._assembly.assemble import assemble
from heeler._capture.keeping import without_text
from heeler._reading import limits
from heeler._schema import digests, sharing
from heeler._schema.stored import to_line
from heeler.plugin import Message, Run, as_text
from helpers.long_runs import ASK, STYLES, agent, page

KEY = "sk-proj-" + "A1b2C3d4E5f6G7h8" * 3
every_style = pytest.mark.parametrize("style", STYLES)


def trace_of(calls, style="growing"):
    with heeler.capture() as captured:
        prompts = agent(calls, style)
    return captured.trace, prompts


def model_calls(trace):
    return [span for span in trace.spans if span.kind == "llm"]


@every_style
def test_every_prompt_is_whole_before_and_after_saving(style):
    trace, prompts = trace_of(90, style)
    [loaded] = heeler.convert(json.loads(to_line(trace)))
    assert loaded == trace
    for span, prompt in zip(model_calls(loaded), prompts, strict=True):
        assert span.input == prompt
        assert span.input_messages == [Message(**message) for message in prompt]


@every_style
def test_five_times_the_calls_take_about_five_times_the_room(style):
    short, long = (trace_of(calls, style)[0] for calls in (80, 400))
    assert len(to_line(long)) < 5.5 * len(to_line(short))
    for pair in ((short, long), [heeler.convert(json.loads(to_line(t)))[0] for t in (short, long)]):
        few, many = (len(pickle.dumps(trace)) for trace in pair)  # a pickle has each object once
        assert many < 7.5 * few  # without sharing, it is 25 times
    assert to_line(long).count(b"<page 3>") == to_line(long).count(b"<page 398>")


@every_style
def test_sharing_changes_nothing_in_the_trace(style, monkeypatch):
    shared = trace_of(100, style)[0]
    for span in (spans := pickle.loads(pickle.dumps(shared.spans))):
        span.input_messages = span.input_messages and list(span.input_messages)
    # With one block for a prompt, each is read from its start unless it only grew.
    monkeypatch.setattr(sharing, "_FEW_SPANS", 10**6)
    monkeypatch.setattr("heeler._shared_list.BLOCK", 10**6)
    plain = assemble(Run(id=shared.id, spans=spans))
    assert (plain.messages, plain.tool_calls, plain.gaps) == (
        shared.messages,
        shared.tool_calls,
        shared.gaps,
    )


def test_a_message_that_is_changed_in_place_keeps_its_old_words_in_old_prompts():
    history = [{"role": "user", "content": [{"text": str(number)}]} for number in range(200)]
    with heeler.capture() as captured:
        for words in ("first", "second"):
            history[5]["content"][0]["text"] = words
            with heeler.span("chat", kind="llm") as span:
                span.set_input(history)
        history[5]["content"][0]["text"] = "later"
    said = [span.input[5]["content"][0]["text"] for span in model_calls(captured.trace)]
    assert said == ["first", "second"]


def test_a_prompt_that_cannot_be_compared_is_still_recorded():
    class Array:
        __hash__ = None

        def __eq__(self, other):
            raise ValueError("the truth value is ambiguous")

    with heeler.capture() as captured:
        for _ in range(2):
            with heeler.span("chat", kind="llm") as span:
                span.set_input([ASK | {"embedding": Array()}])
    prompts = [span.input_messages for span in model_calls(captured.trace)]
    assert prompts == [[Message(**ASK)]] * 2


def test_state_that_steps_pass_on_is_kept_once_and_conversations_may_take_turns():
    @heeler.span("step")
    def step(messages, name):
        return {
            "messages": [*messages, {"role": "user", "content": f"{name} {page(len(messages))}"}]
        }

    histories = {"one": [ASK], "other": [ASK]}
    with heeler.capture() as captured:
        for name in list(histories) * 150:
            histories[name] = step(histories[name], name)["messages"]
    line = to_line(captured.trace)
    assert line.count(b"one <page 3>") == 2  # as a result, and as an argument
    assert len(line) < 300 * 1500
    [loaded] = heeler.convert(json.loads(line))
    assert loaded.spans[-1].output == {"messages": histories["other"]}


def test_data_that_looks_like_a_repeat_stays_as_it_is():
    with heeler.capture() as captured:
        agent(20)
        for _ in range(2):
            with heeler.span("odd") as span:
                span.set_input([ASK, [1, 0, 1]])
    [loaded] = heeler.convert(json.loads(to_line(captured.trace)))
    assert loaded.spans[-1].input == [ASK, [1, 0, 1]]


def test_a_long_run_of_an_earlier_version_shares_its_messages_once_read():
    trace, _ = trace_of(80)
    whole = json.loads(to_line(trace))
    del whole["repeats"]
    whole |= {"schema_version": 1, "spans": json.loads(as_text(trace.spans))}
    [loaded] = heeler.convert(whole)
    assert loaded == trace
    assert len(pickle.dumps(loaded)) < len(json.dumps(whole)) / 5


@pytest.mark.parametrize(
    ("repeat", "problem"),
    [
        ([5, 0, 2], "repeats messages that no earlier span has"),
        ([-1, 0, 2], "repeats messages that no earlier span has"),
        ([1, 0, 99], "repeats messages that no earlier span has"),
        ([2, 0, 1], "repeats messages that no earlier span has"),
        ([1, 0], "Expected `array` of length 3"),
    ],
)
def test_a_damaged_repeat_is_refused(write, repeat, problem):
    stored = json.loads(to_line(trace_of(10)[0]))
    assert stored["spans"][5]["input_messages"][0] == [3, 0, 4]
    stored["spans"][5]["input_messages"][0] = repeat
    with pytest.raises(heeler.HeelerError, match=problem):
        list(heeler.load(write("run.json", stored)))


@pytest.mark.parametrize("repeats", [[[99, "input"]], [[1, "absent"]], [[1]], [[1, "id"]], 7, None])
def test_a_damaged_list_of_repeats_is_refused(write, repeats):
    stored = json.loads(to_line(trace_of(10)[0])) | {"repeats": repeats}
    with pytest.raises(heeler.HeelerError, match="not a valid trace"):
        list(heeler.load(write("run.json", stored)))


def test_repeats_cannot_ask_for_endless_memory(write):
    stored = json.loads(to_line(trace_of(40)[0]))
    for doubled, index in enumerate(range(3, 80, 2)):
        stored["spans"][index]["input_messages"] = [[index - 2, 0, 2 << doubled]] * 2
    with pytest.raises(heeler.HeelerError, match="more than 1,000,000 messages"):
        list(heeler.load(write("run.json", stored)))


def test_a_replay_changes_its_own_copy_alone():
    trace, _ = trace_of(40)
    before, first = to_line(trace), model_calls(trace)[0]
    changed = heeler.replay(trace, {f"{first.id}.output": "Another step"}).trace
    assert model_calls(changed)[-1].input_messages[2].content == "Another step"
    assert to_line(trace) == before


def test_a_secret_deep_in_a_long_prompt_is_masked(tmp_path):
    with heeler.capture() as captured:
        with heeler.span("chat", kind="llm") as span:  # the password is in this prompt alone
            span.set_input([ASK] * 80 + [{"role": "tool", "password": "hunter2x"}] + [ASK] * 70)
        agent(100, result=lambda step: KEY if step == 70 else page(step))
    captured.save(path := tmp_path / "run.jsonl")
    assert KEY not in path.read_text()
    assert "hunter2x" not in path.read_text()
    assert path.stat().st_size < 1.1 * len(to_line(captured.trace))


def test_your_own_scorer_cannot_pass_on_a_mark_deep_in_a_prompt(tmp_path):
    @heeler.scorer
    def no_key_was_sent(trace):
        return not any("sk-" in m.content for m in model_calls(trace)[-1].input_messages)

    with heeler.capture() as captured:
        agent(100, result=lambda step: KEY if step == 70 else page(step))
    captured.save(path := tmp_path / "run.jsonl")
    assert no_key_was_sent.score(captured.trace).status == "fail"
    assert no_key_was_sent.score(*heeler.load(path)).status == "inconclusive"


def test_a_run_too_large_to_read_back_is_saved_without_its_text(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(limits, "RECORD_BYTES", limits.MIB)
    with heeler.capture() as captured:
        agent(10, result=lambda step: page(step) * 200)
    captured.save(path := tmp_path / "run.jsonl")
    [saved] = heeler.load(path)
    assert (len(saved.tool_calls), saved.tool_calls[0].output) == (10, None)
    assert heeler.ForbiddenContent(["Step"]).score(saved).status == "inconclusive"
    assert "saved without its text" in caplog.text


@pytest.mark.parametrize(
    "row",
    [{"type": "invoice"}, {"role": "admin"}, {"role": "user"}, {"type": "page", "content": "Hi."}],
)
def test_data_that_is_no_conversation_stays_as_it_was_given(row):
    outputs = [[row | {"paid": paid} for _ in range(100)] for paid in (1, True, 1.0)]
    with heeler.capture() as captured:
        for output in outputs * 6:
            with heeler.span("fetch") as span:
                span.set_output(output)
    [loaded] = heeler.convert(json.loads(to_line(captured.trace)))
    for trace in (captured.trace, loaded):
        assert json.dumps([span.output for span in trace.spans[1:]]) == json.dumps(outputs * 6)


def test_turns_that_are_captured_apart_share_their_messages_in_the_capture_around_them():
    history, turns = [ASK], []
    with heeler.capture():
        for number in range(40):
            with heeler.capture() as turn, heeler.span("chat", kind="llm") as span:
                span.set_input(history)
            history.append({"role": "user", "content": page(number)})
            turns.append(turn)
    before, last = (model_calls(turn.trace)[0] for turn in turns[-2:])
    assert last.input[5] is before.input[5]
    assert last.input_messages[5] is before.input_messages[5]


@pytest.mark.parametrize(
    ("why", "on_calls"), [(digests.WITHHELD, "pass"), (digests.TOO_LARGE, "inconclusive")]
)
def test_your_own_scorer_cannot_pass_on_text_that_was_not_kept(why, on_calls):
    bare = without_text(trace_of(3)[0], why)
    checks = [
        lambda run: "Step" not in (run.output or ""),
        lambda run: all(call.name != "delete" for call in run.tool_calls),
        lambda run: run.status != "error",
        lambda run: not run.tool_calls,
    ]
    verdicts = [heeler.scorer(check).score(bare).status for check in checks]
    assert verdicts == ["inconclusive", on_calls, "pass", "fail"]
