"""Measure a replayed run against the same run with an instant local server.

Each agent makes CALLS tool calls, one to a model call. It is timed against a scripted server in
another process, and from a cassette, whose file is read each time. Both runs are captured, as a
suite's are. They take turns, so a busy machine slows them alike.

Needs: heeler[langchain,openai] langchain langchain-openai
Usage: python benchmarks/replay_speed.py [CALLS]
"""

import json
import multiprocessing
import os
import statistics
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import OpenAI

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

ROUNDS = 25
POLICY = "You run a shop, and answer questions about orders. " * 40


def look_up(order: int) -> str:
    """Look up an order."""
    return f"Order {order}: a kettle, $59, delivered."


def system_prompt():
    return f"{POLICY}It is now {time.time():.3f}."


def serve(calls, pipe):
    replies = [Reply(calls=[Call("look_up", {"order": order})]) for order in range(calls)]
    with ScriptedOpenAI() as server:
        pipe.send(server.script(*replies, Reply("All were delivered.")))
        pipe.recv()


def plain_loop(url):
    client = OpenAI(base_url=url, api_key="unused")
    tool = heeler.span("look_up", kind="tool")(look_up)
    tools = [{"type": "function", "function": {"name": "look_up"}}]

    def run():
        messages = [{"role": "system", "content": system_prompt()}]
        while True:
            request = {"model": "gpt-4o-mini", "messages": messages, "tools": tools}
            reply = client.chat.completions.create(**request).choices[0].message
            if not reply.tool_calls:
                return
            [call] = reply.tool_calls
            result = tool(**json.loads(call.function.arguments))
            messages.append(reply.model_dump(exclude_none=True))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return run


def langgraph(url, *, streaming=False):
    model = ChatOpenAI(model="gpt-4o-mini", base_url=url, api_key="unused", streaming=streaming)
    agent = create_agent(model, [look_up])
    return lambda: agent.invoke({"messages": [("system", system_prompt()), ("user", "Where?")]})


def seconds(run, block, calls):
    start = time.perf_counter()
    with block, heeler.capture() as captured:
        run()
    if len(captured.trace.tool_calls) != calls:
        sys.exit("the run did not make its calls")
    return time.perf_counter() - start


def main(calls):
    os.environ["LANGSMITH_TRACING"] = "false"
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[calls, theirs], daemon=True).start()
    url = ours.recv()
    agents = {
        "OpenAI SDK loop": plain_loop(url),
        "LangGraph": langgraph(url),
        "LangGraph, streamed": langgraph(url, streaming=True),
    }
    ratios = []
    with TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        for name, run in agents.items():
            seconds(run, heeler.cassette(path, "record"), calls)
            rounds = [
                (seconds(run, nullcontext(), calls), seconds(run, heeler.cassette(path), calls))
                for _ in range(ROUNDS)
            ]
            served, replayed = map(statistics.median, zip(*rounds, strict=True))
            ratios.append(replayed / served)
            print(
                f"{name}: {ratios[-1]:.2f} times as long "
                f"({replayed * 1000:.1f} ms replayed, {served * 1000:.1f} ms served)"
            )
    return max(ratios) > 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 5))
