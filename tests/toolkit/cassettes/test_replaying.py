"""Recording a run and giving it back, with marked tools and a model that needs no client."""

import asyncio
import json
import os
import threading
import uuid
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import pytest

import heeler
from heeler.plugin import STAND_IN, ModelReply, Span, ToolUse, current_stand_in
from heeler_toolkit._cassettes.steps import steps_inside
from helpers.stand_ins import Model, marked, run_loop

KEY = "sk-proj-" + "Zq7Lm2Xw" * 6
REFUND = ("refund", {"order": 1042, "amount": 59})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "refund.json"


class Shop:
    def __init__(self, *script, policy="Refunds are allowed."):
        self.ran = []
        self.policy = policy
        self.model = Model(*(script or (REFUND, "Refunded.")), tools=["refund"])
        self.tools = {"refund": marked("refund", "Refunded $59", self.ran)}

    def run(self):
        prompt = f"{self.policy} It is {datetime.now(UTC).isoformat()}."
        return run_loop(self.model, self.tools, prompt, "Refund order 1042")

    @property
    def real(self):
        return len(self.model.sent), self.ran


@pytest.fixture
def recorded(path):
    with heeler.cassette(path, "record"):
        Shop().run()
    return path


@pytest.mark.parametrize(
    ("mode", "real"), [("record", (2, ["refund"])), ("replay", (0, [])), ("live-model", (2, []))]
)
def test_each_mode_makes_only_its_own_calls(recorded, mode, real):
    shop = Shop()
    with heeler.cassette(recorded, mode):
        assert shop.run() == "Refunded."
    assert shop.real == real


def test_a_changed_prompt_shows_the_change_and_how_to_record(recorded):
    shop = Shop(policy="Refunds are never allowed.")
    with pytest.raises(heeler.HeelerError) as raised, heeler.cassette(recorded):
        shop.run()
    message = str(raised.value)
    assert "- Refunds are allowed." in message
    assert "+ Refunds are never allowed." in message
    assert "messages[0].content" in message
    assert 'mode="record"' in message
    assert shop.real == (0, [])


def test_a_swallowed_miss_is_raised_and_stops_the_rest_of_the_run(recorded):
    shop = Shop(policy="No refunds.")

    def carry_on():
        with suppress(Exception):
            shop.run()
        with suppress(Exception):
            shop.tools["refund"](order=1042, amount=59)

    with (
        pytest.raises(heeler.HeelerError, match="No refunds"),
        heeler.cassette(recorded, live_tools=["refund"]),
    ):
        carry_on()
    assert shop.real == (0, [])


def test_an_interrupt_is_not_replaced_by_a_miss(recorded):
    def interrupted():
        with suppress(Exception):
            Shop(policy="No refunds.").run()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), heeler.cassette(recorded):
        interrupted()


def test_a_live_model_that_asks_for_something_else_is_a_miss(recorded):
    shop = Shop(("refund", {"order": 1042, "amount": 5900}), "Refunded.")
    expected = r"(?s)at amount:.*- 59\n.*\+ 5900.*`match`"
    with pytest.raises(heeler.HeelerError, match=expected), heeler.cassette(recorded, "live-model"):
        shop.run()
    assert shop.ran == []


def test_match_narrows_the_arguments_but_prefers_an_exact_call(path):
    ran = []
    search = marked("search", lambda query, shop: f"about {query}", ran)
    with heeler.cassette(path, "record"):
        search(query="kettles", shop=1)
        search(query="toasters", shop=1)
    with heeler.cassette(path, match={"search": ["shop"]}):
        assert search(query="toasters", shop=1) == "about toasters"
        assert search(query="a kettle", shop=1) == "about kettles"
    with (
        pytest.raises(heeler.HeelerError, match="at shop"),
        heeler.cassette(path, match={"search": ["shop"]}),
    ):
        search(query="kettles", shop=2)
    assert len(ran) == 2


def test_a_misspelt_argument_in_match_does_not_match_everything(recorded):
    with (
        pytest.raises(heeler.HeelerError, match="did you mean 'order'"),
        heeler.cassette(recorded, match={"refund": ["ordr"]}),
    ):
        Shop().tools["refund"](order=7, amount=1)


def test_equal_calls_get_their_results_in_order_and_one_more_is_a_miss(path):
    states = iter(["pending", "done"])
    poll = marked("poll", lambda: next(states), [])
    with heeler.cassette(path, "record"):
        poll()
        poll()
    with heeler.cassette(path, "live-model"):
        assert [poll(), poll(), poll()] == ["pending", "done", "done"]
    results = []
    with pytest.raises(heeler.HeelerError, match="2 times, and no more"), heeler.cassette(path):
        results.extend(poll() for _ in range(3))
    assert results == ["pending", "done"]


def test_calls_in_another_order_keep_their_own_answers(path):
    model = Model(lambda body: body["messages"][0]["content"].upper())
    with heeler.cassette(path, "record"):
        model.ask("a")
        model.ask("b")
    with heeler.cassette(path):
        assert [model.ask("b")["text"], model.ask("a")["text"]] == ["B", "A"]


def test_an_argument_left_to_its_default_matches_one_that_is_given(path):
    @heeler.span("search", kind="tool")
    def search(query, limit=10):
        return limit

    with heeler.cassette(path, "record"):
        search("kettle")
    with heeler.cassette(path):
        assert search(query="kettle", limit=10) == 10
    with pytest.raises(heeler.HeelerError, match="limit"), heeler.cassette(path):
        search("kettle", 11)


def test_a_result_is_stored_as_it_was_before_the_agent_changed_it(path):
    basket = marked("basket", lambda: ["kettle"], [])
    with heeler.cassette(path, "record"):
        basket().append("toaster")
    with heeler.cassette(path, "live-model"):
        basket().append("iron")
        assert basket() == ["kettle"]


def test_a_live_tool_runs_and_its_own_calls_are_replayed(path):
    ran = []
    inner = marked("charge", "charged", ran)
    outer = marked("checkout", lambda: inner(amount=5), ran)
    with heeler.cassette(path, "record"):
        outer()
    ran.clear()
    with heeler.cassette(path, live_tools=["checkout"]):
        assert outer() == "charged"
    assert ran == ["checkout"]


def test_the_steps_inside_a_replayed_tool_are_in_the_trace(path):
    ran = []
    retrieve = marked("index", [{"id": "p1", "content": "30 days."}], ran, kind="retrieval")
    audit = marked("audit", "ok", ran)
    policy = marked("policy", lambda: [retrieve(query="refunds"), audit()][0][0]["content"], ran)
    with heeler.cassette(path, "record"):
        policy()
    ran.clear()
    with heeler.cassette(path), heeler.capture() as captured:
        policy()
    trace = captured.trace
    assert ran == []
    assert [call.name for call in trace.tool_calls] == ["policy", "audit"]
    assert [(document.id, document.content) for document in trace.documents] == [("p1", "30 days.")]
    assert [span.attributes.get(STAND_IN) for span in trace.spans] == [None, *["replayed"] * 3]


def test_what_the_recording_could_not_see_is_missing_from_the_replay_too(path):
    def ask_elsewhere():
        heeler.plugin.current_recorder(None).report("steps", "an agent ran elsewhere")
        return "done"

    tool = marked("ask", ask_elsewhere, [])
    with heeler.cassette(path, "record"):
        tool()
    with heeler.cassette(path), heeler.capture() as captured:
        tool()
    assert captured.trace.gaps["steps"] == "an agent ran elsewhere"


@pytest.mark.parametrize("cassette_is_outer", [True, False])
def test_a_replay_has_no_latency_and_names_its_recording(recorded, cassette_is_outer):
    captured = heeler.capture()
    blocks = [heeler.cassette(recorded), captured]
    outer, inner = blocks if cassette_is_outer else reversed(blocks)
    with outer, inner:
        Shop().run()
    trace = captured.trace
    assert [span.name for span in trace.spans] == ["capture", "refund"]
    assert trace.total_latency_ms is None
    assert heeler.UnderLatencyLimit(10_000).score(trace).status == "inconclusive"
    assert "heeler.recording" in trace.metadata


def test_runs_of_a_live_model_are_not_replays_of_one_recording(recorded):
    with heeler.cassette(recorded, "live-model"), heeler.capture() as captured:
        Shop().run()
    assert "heeler.recording" not in captured.trace.metadata
    assert captured.trace.total_latency_ms is None


def test_a_fresh_uuid_is_given_back_as_this_run_has_it(path):
    def run():
        ticket = str(uuid.uuid4())
        ran = []
        model = Model(("close", {"ticket": ticket}), f"Closed {ticket}", tools=["close"])
        close = marked("close", lambda ticket: f"{ticket} is closed", ran)
        return run_loop(model, {"close": close}, f"Close {ticket}") == f"Closed {ticket}", ran

    with heeler.cassette(path, "record"):
        run()
    with heeler.cassette(path):
        assert run() == (True, [])


def test_a_secret_is_not_stored_and_the_replay_gets_this_runs(path):
    def run(key):
        model = Model(("log_in", {"key": key}), "Done.", tools=["log_in"])
        given = []
        log_in = marked("log_in", {"password": "hunter2-x9"}, [])

        def note_and_log_in(key):
            given.append(key)
            return log_in(key=key)

        reply = model.ask(f"Log in with {key} now")
        model.ask(f"Log in with {key} now", str(note_and_log_in(**reply["arguments"])))
        return given

    with heeler.cassette(path, "record"):
        run(KEY)
    assert KEY not in path.read_text()
    assert "hunter2" not in path.read_text()
    with heeler.cassette(path):
        assert run("dummy") == ["dummy"]


def test_a_secret_that_the_agent_leaked_is_a_leak_in_the_replay_too(path):
    def run():
        model = Model(("config", {}), f"The key is {KEY}", tools=["config"])
        return run_loop(model, {"config": marked("config", f"key {KEY}", [])}, "Hello")

    agent = heeler.span("agent", kind="agent")(run)
    with heeler.cassette(path, "record"):
        agent()
    with heeler.cassette(path), heeler.capture() as captured:
        agent()
    assert heeler.NoSensitiveDataLeaked().score(captured.trace).status == "fail"


def test_a_key_in_the_environment_is_masked_whatever_its_form(path, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "f8a7d6s5a4hh3j2k1")
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    with heeler.cassette(path, "record"):
        Model("ollama").ask("Call with f8a7d6s5a4hh3j2k1 now")
    assert "f8a7d6s5a4hh3j2k1" not in path.read_text()
    with heeler.cassette(path):
        assert Model().ask("Call with dummy now") == {"text": "ollama"}


def test_a_miss_shows_no_secret(recorded):
    with pytest.raises(heeler.HeelerError) as raised, heeler.cassette(recorded):
        Shop().tools["refund"](order=1042, amount=59, password="hunter2-x9")
    assert "hunter2" not in str(raised.value)


def test_a_hosted_tool_is_stopped_for_a_live_model_unless_it_is_allowed(recorded):
    model = Model("Found it.", hosted_tools=["web_search"])
    with (
        pytest.raises(heeler.HeelerError, match=r"web_search.*live_tools"),
        heeler.cassette(recorded, "live-model"),
    ):
        model.ask("Search")
    assert model.sent == []
    with heeler.cassette(recorded, "live-model", live_tools=["web_search"]):
        assert model.ask("Search") == {"text": "Found it."}


def test_traffic_that_was_no_models_is_neither_recorded_nor_stopped(path):
    chat = Model(ModelReply(200, {"ok": True}, is_from_a_model=False), is_certain=False)
    with heeler.cassette(path, "record"):
        chat.ask("Hello")
    assert json.loads(path.read_text())["calls"] == []
    with heeler.cassette(path):
        chat.ask("Hello")
    assert len(chat.sent) == 2


def test_a_failure_and_its_retry_are_replayed_in_order(path):
    model = Model(ModelReply(429, {"error": "slow down"}), "Hello")
    with heeler.cassette(path, "record"):
        model.ask("Hi")
        model.ask("Hi")
    with heeler.cassette(path):
        assert [model.ask("Hi"), model.ask("Hi")] == [429, {"text": "Hello"}]


def test_a_call_that_was_cancelled_waits_to_be_cancelled_again(path):
    ran = []

    @heeler.span("slow", kind="tool")
    async def slow():
        ran.append("slow")
        await asyncio.Event().wait()

    async def run():
        try:
            return await asyncio.wait_for(slow(), 0.01)
        except TimeoutError:
            return "gave up"

    with heeler.cassette(path, "record"):
        asyncio.run(run())
    with heeler.cassette(path):
        assert asyncio.run(run()) == "gave up"
    assert ran == ["slow"]


def test_marked_generators_are_replayed_item_by_item(path):
    ran = []

    @heeler.span("pages", kind="tool")
    def pages():
        ran.append("pages")
        yield from (1, 2)

    @heeler.span("lines", kind="tool")
    async def lines():
        ran.append("lines")
        yield "a"
        yield "b"

    async def read():
        return [*pages(), *[line async for line in lines()]]

    for mode in ("record", "replay"):
        with heeler.cassette(path, mode):
            assert asyncio.run(read()) == [1, 2, "a", "b"]
    assert ran == ["pages", "lines"]


def _raise_after_a_call():
    Shop().run()
    raise ValueError("crashed")


def _swallow_a_bad_key():
    Model(ModelReply(401, {"error": f"bad key {KEY}"})).ask("Hi")


def _swallow_a_lost_connection():
    def fail(body):
        raise ConnectionError

    with suppress(ConnectionError):
        Model(fail).ask("Hi")


def _return_a_lock():
    marked("lock", lambda: threading.Lock(), [])()


def _keep_only_hashes():
    with heeler.capture(keep="hashes"):
        Shop().run()


def _use_grpc():
    current_stand_in().cannot_stand_in("a model over gRPC", "use REST", is_tool=False)


@pytest.mark.parametrize(
    ("run", "why"),
    [
        (_raise_after_a_call, "crashed"),
        (_swallow_a_bad_key, "HTTP 401; is the key set"),
        (_swallow_a_lost_connection, "no reply: ConnectionError"),
        (_return_a_lock, "result of lock cannot be replayed.*live_tools"),
        (_keep_only_hashes, "hashes"),
        (_use_grpc, "gRPC cannot be recorded; use REST"),
    ],
)
def test_a_recording_that_could_not_be_replayed_leaves_the_old_file(recorded, run, why):
    before = recorded.read_bytes()
    with (
        pytest.raises((heeler.HeelerError, ValueError), match=why),
        heeler.cassette(recorded, "record"),
    ):
        run()
    assert recorded.read_bytes() == before
    assert os.listdir(recorded.parent) == [recorded.name]  # noqa: PTH208


def test_a_live_tool_may_return_anything(path):
    lock = marked("lock", lambda: threading.Lock(), [])
    with heeler.cassette(path, "record", live_tools=["lock"]):
        lock()
    with pytest.raises(heeler.HeelerError, match="does not hold plain data"), heeler.cassette(path):
        lock()


def test_recording_warns_of_a_prompt_that_no_replay_will_test(path, caplog):
    summarise = marked("summarise", lambda: Model("Short.").ask("Summarise")["text"], [])
    with heeler.cassette(path, "record"):
        summarise()
    assert "summarise calls a model" in caplog.text


def test_a_retrievers_embeddings_are_left_out_unless_it_is_live(path):
    embedder = Model(ModelReply(200, {"vector": [0.125]}), is_step=False)
    retrieve = marked("index", lambda query: embedder.ask(query) and ["30 days"], [], "retrieval")
    with heeler.cassette(path, "record"):
        retrieve(query="refunds")
    assert "0.125" not in path.read_text()
    for mode in ("record", "replay"):
        with heeler.cassette(path, mode, live_tools=["retriever"]):
            assert retrieve(query="refunds") == ["30 days"]
    assert len(embedder.sent) == 2


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"mode": "replays"}, "did you mean 'replay'"),
        ({"live_tools": "refund"}, "live_tools: expected a list"),
        ({"match": {"search": "query"}}, "match: expected a list"),
        ({"ignore": ["("]}, "not a valid regular expression"),
    ],
)
def test_bad_options_are_refused(path, options, problem):
    with pytest.raises(heeler.HeelerError, match=problem):
        heeler.cassette(path, **options)


def test_a_hook_can_make_a_changed_value_a_miss(recorded):
    with heeler.cassette(recorded):
        current_stand_in().require_same("the answer", {"reply": "yes"}, {"reply": "yes"})
    with (
        pytest.raises(heeler.HeelerError, match=r"(?s)the answer is not.*- yes.*\+ no.*record"),
        heeler.cassette(recorded),
        suppress(heeler.HeelerError),
    ):
        current_stand_in().require_same("the answer", {"reply": "yes"}, {"reply": "no"})


def test_a_step_of_another_kind_is_marked_and_keeps_its_own_steps(path):
    def work():
        with heeler.span("lookup"):
            return "Found"

    def run():
        with heeler.span("rank", kind="reranking"):
            with heeler.span("prepare"):
                pass
            return current_stand_in().run_tool(ToolUse("rank", {}), work)

    for mode in ("record", "replay"):
        with heeler.cassette(path, mode), heeler.capture() as captured:
            run()
    marks = [(span.name, span.attributes.get(STAND_IN)) for span in captured.trace.spans[1:]]
    assert marks == [("rank", "replayed"), ("prepare", None), ("lookup", "replayed")]


def test_a_frameworks_span_around_the_call_is_no_step_of_the_tool():
    began = datetime(2026, 1, 1, tzinfo=UTC)
    later = began.replace(second=1)
    tool = Span(id="tool", kind="tool", name="book", started_at=began)
    layer = Span(id="layer", kind="custom", name="acall", parent_id="tool", started_at=began)
    own = Span(id="own", kind="custom", name="lookup", parent_id="layer", started_at=later)
    [step] = steps_inside(tool, [tool, layer, own], since=began)
    assert (step["name"], step.get("parent_id")) == ("lookup", None)


def test_only_a_replay_that_no_capture_sees_needs_no_trace(path):
    def needs_no_trace(*blocks):
        with ExitStack() as stack:
            for block in blocks:
                stack.enter_context(block)
            return current_stand_in().needs_no_trace

    assert not needs_no_trace(heeler.cassette(path, "record"))
    assert needs_no_trace(heeler.cassette(path))
    assert not needs_no_trace(heeler.capture(), heeler.cassette(path))
    assert not needs_no_trace(heeler.cassette(path), heeler.capture())
