"""A hand-written tool loop, over each API and each way of reading a reply."""

import inspect
import json
from dataclasses import dataclass

import openai
import pydantic
import pytest

import heeler
from heeler.plugin import PENDING
from heeler.testing import (
    SCENARIOS,
    check_cancellation,
    check_concurrency,
    check_harmless,
    check_misses,
    check_mocks,
    check_replay,
    check_scenario,
)
from helpers import recording
from helpers.tool_loops import marked

# One pool for all clients, since making one loads every root certificate.
HTTP = openai.DefaultHttpxClient()


class Choice(pydantic.BaseModel):
    flight: str
    eur: int


@dataclass
class Loop:
    """The state of one run, apart from how requests are sent."""

    task: object
    api: str
    chained: bool = False

    def __post_init__(self):
        self.history = [{"role": "user", "content": self.task.prompt}]
        self.previous = {}
        self.tools = {tool.__name__: marked(tool) for tool in self.task.tools}

    def resource(self, client):
        return client.chat.completions if self.api == "chat" else client.responses

    def request(self):
        functions = [{"name": name, "strict": True} for name in self.tools]
        if self.api == "chat":
            system = {"role": "system", "content": self.task.system}
            tools = [{"type": "function", "function": function} for function in functions]
            return {"model": self.task.model, "messages": [system, *self.history], "tools": tools}
        tools = [{"type": "function", **function} for function in functions]
        given = {"instructions": self.task.system, "input": self.history, "tools": tools}
        return {"model": self.task.model, **given, **self.previous}

    def take(self, reply):
        """Return a reply's text and its calls."""
        if self.api == "chat":
            message = reply.choices[0].message
            self.history.append(message)
            calls = message.tool_calls or ()
            return message.content, [(c.id, c.function.name, c.function.arguments) for c in calls]
        self.history += reply.output
        if self.chained:
            self.history = []
            self.previous = {"previous_response_id": reply.id}
        calls = [item for item in reply.output if item.type == "function_call"]
        return reply.output_text, [(c.call_id, c.name, c.arguments) for c in calls]

    def must_wait(self, calls):
        waiting = [call for call in calls if self.task.approvals.get(call[1], True) is None]
        for call_id, name, _ in waiting:
            with heeler.span("ask a person") as step:
                step.add_event(PENDING, {"name": name, "id": call_id})
        return bool(waiting)

    def start(self, call_id, name, arguments):
        if name in self.task.approvals:
            heeler.record_approval(name, self.task.approvals[name], call_id=call_id)
            if not self.task.approvals[name]:
                return "The user said no."
        return self.tools[name](**json.loads(arguments))

    def answer(self, call_id, result):
        if self.api == "chat":
            self.history.append({"role": "tool", "tool_call_id": call_id, "content": result})
        else:
            item = {"type": "function_call_output", "call_id": call_id, "output": result}
            self.history.append(item)


def usage(loop):
    return {"stream_options": {"include_usage": True}} if loop.api == "chat" else {}


def final(stream, loop):
    return stream.get_final_completion() if loop.api == "chat" else stream.get_final_response()


def create(resource, loop):
    return resource.create(**loop.request())


def parse(resource, loop):
    key = "response_format" if loop.api == "chat" else "text_format"
    return resource.parse(**loop.request(), **({key: Choice} if loop.task.output_type else {}))


def raw(resource, loop):
    return resource.with_raw_response.create(**loop.request()).parse()


def lazy(resource, loop):
    with resource.with_streaming_response.create(**loop.request()) as response:
        return response.parse()


def stream(resource, loop):
    with resource.stream(**loop.request(), **usage(loop)) as events:
        return final(events, loop)


async def async_lazy(resource, loop):
    async with resource.with_streaming_response.create(**loop.request()) as response:
        return await response.parse()


async def async_stream(resource, loop):
    async with resource.stream(**loop.request(), **usage(loop)) as events:
        return await final(events, loop)


def sync_driver(api, send, **options):
    def drive(task):
        client = openai.OpenAI(
            base_url=task.base_url, api_key="unused", max_retries=0, http_client=HTTP
        )
        loop = Loop(task, api, **options)
        while True:
            text, calls = loop.take(send(loop.resource(client), loop))
            if not calls or loop.must_wait(calls):
                return text
            for call in calls:
                try:
                    loop.answer(call[0], loop.start(*call))
                except Exception as error:
                    loop.answer(call[0], f"Error: {error}")

    return drive


def async_driver(api, send):
    async def drive(task):
        http = openai.DefaultAsyncHttpxClient(verify=False)
        loop = Loop(task, api)
        async with openai.AsyncOpenAI(
            base_url=task.base_url, api_key="unused", max_retries=0, http_client=http
        ) as client:
            while True:
                text, calls = loop.take(await send(loop.resource(client), loop))
                if not calls or loop.must_wait(calls):
                    return text
                for call in calls:
                    try:
                        result = loop.start(*call)
                        result = await result if inspect.isawaitable(result) else result
                    except Exception as error:
                        result = f"Error: {error}"
                    loop.answer(call[0], result)

    return drive


DRIVERS = {"responses-chained": sync_driver("responses", create, chained=True)}
for api in ("chat", "responses"):
    for send in (create, parse, raw, lazy, stream):
        DRIVERS[f"{api}-{send.__name__}"] = sync_driver(api, send)
    for send in (create, async_lazy, async_stream):
        DRIVERS[f"{api}-awaited-{send.__name__}"] = async_driver(api, send)
MAIN = ["chat-create", "responses-stream", "chat-awaited-async_stream", "responses-awaited-create"]


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=repr)
@pytest.mark.parametrize("driver", DRIVERS)
def test_scenario(driver, scenario):
    trace = check_scenario(DRIVERS[driver], scenario)
    if driver == "chat-create":
        recording.keep(trace, "openai", scenario)


@pytest.mark.parametrize("driver", MAIN)
def test_concurrent_captures_stay_apart(driver):
    check_concurrency(DRIVERS[driver])


@pytest.mark.parametrize("driver", MAIN)
def test_capturing_is_harmless(driver):
    check_harmless(DRIVERS[driver])


@pytest.mark.parametrize(
    ("driver", "name"),
    [(d, s) for d in DRIVERS for s in SCENARIOS if d in MAIN[:2] or s == "standard"],
)
def test_replay(driver, name):
    check_replay(DRIVERS[driver], SCENARIOS[name])


@pytest.mark.parametrize("driver", MAIN)
def test_misses(driver):
    check_misses(DRIVERS[driver])


@pytest.mark.parametrize("driver", MAIN)
def test_mocks(driver):
    check_mocks(DRIVERS[driver])


@pytest.mark.parametrize("driver", MAIN[2:])
def test_cancellation(driver):
    check_cancellation(DRIVERS[driver])


def test_instructions_that_are_sent_again_are_one_message():
    trace = check_scenario(DRIVERS["responses-chained"], SCENARIOS["standard"])
    assert [message.role for message in trace.messages].count("system") == 1
