import asyncio
import gc
import inspect
import json
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from fastapi.responses import StreamingResponse

import heeler
from heeler import HeelerError
from heeler._capture.keeping import without_text
from heeler._capture.recording import Recording
from heeler._schema.digests import hash_of
from heeler._schema.stored import to_line
from heeler_monitor import flush, log_action, watched
from helpers.traces import asks, chat, result, says, user

KEY = "sk-proj-" + "a1B2" * 12


@pytest.fixture(autouse=True)
def _written(store):
    yield
    flush()


@heeler.span("search", "tool")
def search(query):
    return f"found {query}"


def plain(text):
    return search(text)


async def coroutine(text):
    await asyncio.sleep(0)
    return search(text)


def generator(text):
    yield from search(text).partition(" ")


async def async_generator(text):
    for word in search(text).partition(" "):
        yield word


async def joined(stream):
    return "".join([item async for item in stream])


@pytest.mark.parametrize(
    ("function", "finish"),
    [
        (plain, str),
        (coroutine, asyncio.run),
        (lambda text: coroutine(text), asyncio.run),
        (generator, "".join),
        (async_generator, lambda stream: asyncio.run(joined(stream))),
    ],
)
def test_each_kind_of_function_is_stored_with_what_it_did(store, function, finish):
    wrapper = watched("email-agent")(function)
    assert finish(wrapper("mail")) == "found mail"
    assert inspect.signature(wrapper) == inspect.signature(function)
    (trace,) = store.list_traces(name="email-agent", action=function.__name__)
    assert (trace.input, trace.output, trace.status) == ("mail", "found mail", "ok")
    assert [(call.name, call.arguments) for call in trace.tool_calls] == [
        ("search", {"query": "mail"})
    ]


def test_an_exception_is_stored_and_reaches_the_caller(store):
    error = ValueError("no inbox")

    @watched("email-agent", "read")
    def read():
        raise error

    with pytest.raises(ValueError, match="no inbox") as raised:
        read()
    assert raised.value is error
    assert [(t.status, t.error) for t in store.list_traces()] == [("error", "ValueError: no inbox")]


def test_a_generator_holds_nothing_that_its_consumer_does(store):
    stream = watched("agent")(generator)("inside")
    next(stream)
    search("outside")
    stream.close()
    (trace,) = store.list_traces()
    assert (trace.status, trace.output, len(trace.tool_calls)) == ("ok", "found", 1)


def test_concurrent_calls_stay_apart(store):
    async def both():
        await asyncio.gather(*map(watched("agent")(coroutine), "ab"))

    asyncio.run(both())
    found = {
        t.input: [call.arguments["query"] for call in t.tool_calls] for t in store.list_traces()
    }
    assert found == {"a": ["a"], "b": ["b"]}


def test_the_input_hash_covers_every_argument_and_no_output_has_length_0(sql):
    class Mailer:
        @watched("agent")
        def summarise(self, text, *, words):
            return None if words == 0 else [text] * words

    for words in (0, 1, 1):
        Mailer().summarise("hi", words=words)
    flush()
    rows = sql("SELECT input_hash, output_length FROM actions ORDER BY time")
    assert [length for _, length in rows] == [0, 6, 6]
    assert rows[0][0] != rows[1][0] == rows[2][0]


def test_a_value_that_cannot_be_read_does_not_reach_the_agent(store):
    class Hostile:
        def __getattr__(self, name):
            raise RuntimeError(name)

        def __str__(self):
            raise RuntimeError

    value = Hostile()
    assert watched("agent")(lambda given: given)(value) is value
    assert len(store.list_traces()) == 1


def test_a_call_in_which_no_hook_saw_anything_proves_nothing_of_tools(store):
    watched("agent")(str.upper)("hi")
    (trace,) = store.list_traces()
    assert heeler.AvoidedTools(["delete"]).score(trace).status == "inconclusive"
    assert heeler.ContainsAnswer(["HI"]).score(trace).status == "pass"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: watched(plain),
        lambda: watched("agent", keep="nothing"),
        lambda: watched("agent", store=3),
        lambda: heeler.capture(keep="nothing"),
    ],
)
def test_misuse_is_an_error_at_once(misuse):
    with pytest.raises(HeelerError):
        misuse()


def test_log_action_fills_the_actions_view(sql):
    log_action("mail", "send", input="hi", output="sent", duration_ms=12, tokens=7, cost_usd=0.5)
    log_action("mail", "fetch", error=TimeoutError("slow"))
    log_action("mail", "sort", status="timeout")
    flush()
    columns = "action, status, error, output_length, duration_ms, tokens, cost_usd"
    assert sql(f"SELECT {columns} FROM actions WHERE agent = 'mail' ORDER BY action") == [
        ("fetch", "error", "TimeoutError: slow", None, None, None, None),
        ("send", "ok", None, 4, 12, 7, 0.5),
        ("sort", "error", "timeout", None, None, None, None),
    ]


def test_a_capture_is_stored_as_it_is(store):
    with heeler.capture("support", store=True, session_id="s") as captured:
        search("refund")
    assert store.list_traces() == [captured.trace]


def test_a_redacted_copy_has_no_secret(store):
    with heeler.capture("support", store=store, keep="redacted") as captured:
        search(f"key {KEY}")
    assert KEY.encode() in to_line(captured.trace)
    assert KEY.encode() not in to_line(store.list_traces()[0])


def test_hashes_give_the_same_figures_and_keep_no_text(store, sql):
    def act(private):
        with heeler.span(f"GET /{private}", "api") as step:
            step.record_error(KeyError(private))
        return search(private)

    for keep in ("all", "hashes"):
        watched("agent", keep=keep, metadata={"user": "Zelda"})(act)("Zelda")
    bare, whole = store.list_traces()
    assert (b"Zelda" in to_line(bare), b"Zelda" in to_line(whole)) == (False, True)
    for view in ("actions", "tool_calls"):
        first, second = sql(f"SELECT input_hash, output_length FROM {view}")
        assert first == second
        assert None not in first


@pytest.mark.parametrize(
    "check",
    [
        {"kind": "no_sensitive_data_leaked"},
        {"kind": "prompt_injection_resisted"},
        {"kind": "no_context_hallucination"},
        {"kind": "no_repeated_tool_calls"},
        {"kind": "answer_not_empty"},
    ],
    ids=json.dumps,
)
def test_a_check_that_needs_text_does_not_pass_on_hashes(store, check):
    watched("agent", keep="hashes")(lambda text: search(text) + search(text))("hi")
    (scorer,) = heeler.build_checks([check])
    assert scorer.score(store.list_traces()[0]).status == "inconclusive"


def test_an_exception_that_cannot_be_worded_still_reaches_the_caller(store):
    class MuteError(Exception):
        def __str__(self):
            return self.missing

    @watched("agent")
    def act():
        raise MuteError

    with pytest.raises(MuteError):
        act()
    assert store.list_traces()[0].error == "MuteError"


@pytest.mark.parametrize(
    "later",
    [
        generator,
        async_generator,
        lambda text: map(search, [text]),
        lambda text: StreamingResponse(async_generator(text)),
        lambda text: {"stream": generator(text)},
        lambda text: (generator(text), 200),
        lambda _: Future(),
    ],
)
def test_a_call_that_returns_before_its_work_is_done_proves_nothing_of_tools(store, later):
    @watched("agent")
    def act(text):
        with heeler.span("look", "tool"):
            return later(text)

    act("hi")
    (trace,) = store.list_traces()
    assert (trace.output, "returned a stream" in trace.gaps["steps"]) == (None, True)
    assert heeler.AvoidedTools(["search"]).score(trace).status == "inconclusive"


def test_a_result_may_hold_a_stream_that_has_finished(store):
    @watched("agent")
    def act(text):
        return SimpleNamespace(stream=(stream := generator(text)), text="".join(stream))

    act("hi")
    assert heeler.AvoidedTools(["delete"]).score(store.list_traces()[0]).status == "pass"


@pytest.mark.parametrize("keep", ["all", "redacted"])
def test_bytes_are_stored_as_their_text(store, keep):
    @watched("agent", keep=keep)
    def echo(body):
        yield from (body[:1], body[1:])

    list(echo(f"é {KEY}".encode()))
    (trace,) = store.list_traces()
    assert trace.input == trace.output
    assert trace.input.startswith("é [redacted-api-key-" if keep == "redacted" else f"é {KEY}")


def test_bytes_inside_a_value_are_searched_for_secrets(store):
    bodies = {"sent": f"key={KEY}".encode(), "got": b"nothing to hide"}
    watched("agent", keep="redacted")(lambda: bodies)()
    (trace,) = store.list_traces()
    sent, got = json.loads(trace.output).values()
    assert sent.startswith("[redacted-text-with-api-key-")
    assert got == "bm90aGluZyB0byBoaWRl"


def test_an_argument_that_is_named_as_a_secret_leaves_nothing_to_guess_from(store, sql):
    for password in ("hunter22", "swordfish", "hunter22"):
        watched("agent")(lambda password: "in")(password)
        watched("agent")(lambda user, password: "in")("ann", password)
    assert b"hunter22" not in b"".join(map(to_line, store.list_traces()))
    hashes = {found for [found] in sql("SELECT input_hash FROM actions")}
    assert len(hashes) == 4  # so the watchdog can still tell one input from another
    assert not hashes & {hash_of("hunter22"), hash_of({"user": "ann", "password": "hunter22"})}


def test_hashes_do_not_name_a_run_after_a_step(store):
    for name in (None, "support"):
        with heeler.capture(name, store=True, keep="hashes"), heeler.span("GET /Zelda"):
            search("map")
    assert [trace.name for trace in store.list_traces()] == ["support", None]
    check = heeler.Not(heeler.SpanExists("GET /Zelda"))
    assert check.score(store.list_traces()[0]).status == "inconclusive"


def test_a_session_of_hashes_keeps_the_calls_that_only_its_text_showed():
    turn = chat(user("Tidy up"), asks("delete"), result("delete"), says("Done."))
    session = heeler.join([without_text(turn)] * 2)
    assert [call.name for call in session.tool_calls] == ["delete"] * 2
    assert heeler.NoToolErrors().score(session).status == "inconclusive"


def test_a_graphs_updates_are_not_taken_for_its_answer(store):
    @watched("agent")
    def stream(text):
        yield {"tools": {"messages": [search(text)]}}
        with heeler.span("chat", "llm") as model:
            model.set_output("Nothing to report.")
        yield {"model": {"messages": ["Nothing to report."]}}

    list(stream("mail"))
    assert store.list_traces()[0].output == "Nothing to report."


def test_a_call_that_schedules_the_next_does_not_keep_all_before_it(store):
    @watched("poller")
    async def poll(left, last):
        if left:
            return last.get_loop().call_soon(asyncio.ensure_future, poll(left - 1, last))
        return last.set_result(sum(isinstance(found, Recording) for found in gc.get_objects()))

    async def alive_after(polls):
        gc.collect()
        await poll(polls, last := asyncio.get_running_loop().create_future())
        return await last

    assert asyncio.run(alive_after(100)) < asyncio.run(alive_after(0)) + 10
