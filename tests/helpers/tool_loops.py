"""A hand-written tool loop in each provider's protocol, as a driver for the conformance checks.

A test gives the loop a function that sends a request with its client, and returns the reply.
"""

import inspect
import json
import subprocess
import sys
from typing import NamedTuple

import pytest

import heeler
from heeler import testing
from heeler.plugin import PENDING, has_stand_in
from helpers import recording
from helpers.traces import ROOT

SCHEMA = {"type": "object", "properties": {}}


class Asked(NamedTuple):
    id: str | None
    name: str
    arguments: dict


class Loop:
    """The state of one run, apart from its protocol and from how requests are sent."""

    def __init__(self, task):
        self.task = task
        self.tools = {tool.__name__: marked(tool) for tool in task.tools}
        self.history = [self.message("user", task.prompt)]

    def message(self, role, text):
        return {"role": role, "content": text}

    def run(self, send):
        while True:
            text, calls = self.take(send(self.request()))
            if not calls or self._must_wait(calls):
                return text
            results = []
            for call in calls:
                try:
                    results.append((call, self._start(call), False))
                except Exception as error:
                    results.append((call, f"Error: {error}", True))
            self.answer(results)

    async def run_async(self, send):
        while True:
            text, calls = self.take(await send(self.request()))
            if not calls or self._must_wait(calls):
                return text
            results = []
            for call in calls:
                try:
                    result = self._start(call)
                    result = await result if inspect.isawaitable(result) else result
                    results.append((call, result, False))
                except Exception as error:
                    results.append((call, f"Error: {error}", True))
            self.answer(results)

    def _must_wait(self, calls):
        waiting = [call for call in calls if self.task.approvals.get(call.name, True) is None]
        for call in waiting:
            with heeler.span("ask a person") as step:
                step.add_event(PENDING, {"name": call.name, "id": call.id})
        return bool(waiting)

    def _start(self, call):
        if call.name in self.task.approvals:
            heeler.record_approval(call.name, self.task.approvals[call.name], call_id=call.id)
            if not self.task.approvals[call.name]:
                return "The user said no."
        return self.tools[call.name](**call.arguments)


def marked(tool):
    """Mark a tool if it needs that. The other checks show that a loop is captured unmarked.

    Only a span can tell a sub-agent's model calls from its caller's, or be stood in for.
    """
    needs_it = tool.__name__ == "ask_specialist" or has_stand_in()
    return heeler.span(tool.__name__, kind="tool")(tool) if needs_it else tool


class ChatLoop(Loop):
    def request(self):
        functions = [{"name": name, "parameters": SCHEMA} for name in self.tools]
        return {
            "model": self.task.model,
            "messages": [self.message("system", self.task.system), *self.history],
            "tools": [{"type": "function", "function": function} for function in functions],
        }

    def take(self, reply):
        self.history.append(message := reply["choices"][0]["message"])
        calls = [
            Asked(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls") or ()
        ]
        return message.get("content"), calls

    def answer(self, results):
        for call, text, _ in results:
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": text})


class MessagesLoop(Loop):
    def request(self):
        return {
            "model": self.task.model,
            "max_tokens": 99,
            "system": self.task.system,
            "messages": self.history,
            "tools": [{"name": name, "input_schema": SCHEMA} for name in self.tools],
        }

    def take(self, reply):
        blocks = reply["content"]
        self.history.append({"role": "assistant", "content": blocks})
        calls = [Asked(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        return "".join(block.get("text", "") for block in blocks), calls

    def answer(self, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}
            for call, text, failed in results
        ]
        self.history.append({"role": "user", "content": blocks})


class GeminiLoop(Loop):
    def message(self, role, text):
        return {"role": role, "parts": [{"text": text}]}

    def request(self):
        tools = [{"function_declarations": [{"name": name} for name in self.tools]}]
        config = {"system_instruction": self.task.system, "tools": tools}
        return {"model": self.task.model, "contents": self.history, "config": config}

    def take(self, parts):
        self.history.append({"role": "model", "parts": parts})
        asked = [part["function_call"] for part in parts if "function_call" in part]
        calls = [Asked(None, call["name"], call.get("args", {})) for call in asked]
        return "".join(part.get("text", "") for part in parts), calls

    def answer(self, results):
        responses = [
            {"name": call.name, "response": {"error" if failed else "result": text}}
            for call, text, failed in results
        ]
        self.history.append(
            {"role": "user", "parts": [{"function_response": r} for r in responses]}
        )


class ConverseLoop(Loop):
    def message(self, role, text):
        return {"role": role, "content": [{"text": text}]}

    def request(self):
        tools = [{"toolSpec": {"name": n, "inputSchema": {"json": SCHEMA}}} for n in self.tools]
        return {
            "modelId": self.task.model,
            "system": [{"text": self.task.system}],
            "messages": self.history,
            "toolConfig": {"tools": tools},
        }

    def take(self, blocks):
        self.history.append({"role": "assistant", "content": blocks})
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        calls = [Asked(use["toolUseId"], use["name"], use["input"]) for use in uses]
        return "".join(block.get("text", "") for block in blocks), calls

    def answer(self, results):
        blocks = [
            {
                "toolUseId": call.id,
                "content": [{"text": text}],
                "status": "error" if failed else "success",
            }
            for call, text, failed in results
        ]
        self.history.append({"role": "user", "content": [{"toolResult": b} for b in blocks]})


def conformance_of(hook, drivers):
    """Return a class of tests. The first driver plays every scenario, and the others a few.

    The first driver and the last, which must be async, also take the other checks.
    """
    first, *_, last = drivers
    few = ("standard", "model_error", "sub_agent")
    plays = [(d, s) for d in drivers for s in testing.SCENARIOS if d == first or s in few]
    replays = [(d, s) for d, s in plays if d == first or s == "standard"]

    class Conformance:
        @pytest.mark.parametrize(("driver", "name"), plays)
        def test_scenario(self, driver, name):
            trace = testing.check_scenario(drivers[driver], testing.SCENARIOS[name])
            assert "get_time" in trace.tools_offered
            if driver == first:
                recording.keep(trace, hook, testing.SCENARIOS[name])

        @pytest.mark.parametrize("driver", [first, last])
        def test_concurrent_captures_stay_apart(self, driver):
            testing.check_concurrency(drivers[driver], runs=8)

        @pytest.mark.parametrize("driver", [first, last])
        def test_capturing_is_harmless(self, driver):
            testing.check_harmless(drivers[driver])

        @pytest.mark.parametrize(("driver", "name"), replays)
        def test_replay(self, driver, name):
            testing.check_replay(drivers[driver], testing.SCENARIOS[name])

        @pytest.mark.parametrize("driver", [first, last])
        def test_misses(self, driver):
            testing.check_misses(drivers[driver])

        @pytest.mark.parametrize("driver", drivers)
        def test_mocks(self, driver):
            testing.check_mocks(drivers[driver])

        def test_cancellation(self):
            testing.check_cancellation(drivers[last])

        @pytest.mark.parametrize("driver", [first, last])
        def test_the_hooks_name_selects_the_client(self, driver):
            with heeler.capture(adapters=[hook]) as own, heeler.capture(adapters=["otel"]) as other:
                testing.check_scenario(drivers[driver], testing.SCENARIOS["answer"])
            assert (len(model_calls(own.trace)), model_calls(other.trace)) == (1, [])

    return Conformance


def model_calls(trace):
    return [span for span in trace.spans if span.kind == "llm"]


def run_example(name):
    example = ROOT / "examples" / "frameworks" / name
    return subprocess.check_output([sys.executable, example], text=True)
