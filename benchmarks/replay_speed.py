"""Measure a replayed run against the same run with an instant local server.

Each agent makes CALLS tool calls, one to a model call, apart from one that only reads a long
stream. It is timed against a server in another process, and from a cassette, whose file is read
each time. The runs take turns, so a busy machine slows them alike. They are compared inside a
capture, as a suite's are, and then with none.

Needs: heeler[langchain,openai] langchain langchain-openai
Usage: python benchmarks/replay_speed.py [CALLS]
"""

import json
import multiprocessing
import os
import statistics
import sys
import threading
import time
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import OpenAI

import heeler
from heeler.testing import Call, Reply, ScriptedOpenAI

ROUNDS = 15
CHUNKS = 400
POLICY = "You run a shop, and answer questions about orders. " * 40


def look_up(order: int) -> str:
    """Look up an order."""
    return f"Order {order}: a kettle, $59, delivered."


def system_prompt():
    return f"{POLICY}It is now {time.time():.3f}."


def event(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    chunk = {"id": "1", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


class LongStream(BaseHTTPRequestHandler):
    """Sends a stream that is ready beforehand, all at once, with a chunk for each event."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    words = (event({"content": f"word {number} "}) for number in range(CHUNKS))
    events = (*words, event({}, "stop"), b"data: [DONE]\n\n", b"")
    body = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in events)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(self.body)


def serve(calls, pipe):
    replies = [Reply(calls=[Call("look_up", {"order": order})]) for order in range(calls)]
    with ScriptedOpenAI() as server, HTTPServer(("127.0.0.1", 0), LongStream) as streamer:
        threading.Thread(target=streamer.serve_forever, daemon=True).start()
        pipe.send(server.script(*replies, Reply("All were delivered.")))
        pipe.send(f"http://127.0.0.1:{streamer.server_port}/v1")
        pipe.recv()


def long_stream(url):
    client = OpenAI(base_url=url, api_key="unused")

    def run():
        messages = [{"role": "user", "content": system_prompt()}]
        return list(client.chat.completions.create(model="m", messages=messages, stream=True))

    return run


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


def seconds(run, block, capture):
    start = time.perf_counter()
    with block, capture():
        run()
    return time.perf_counter() - start


def ratio(name, run, path, capture):
    rounds = [
        (seconds(run, nullcontext(), capture), seconds(run, heeler.cassette(path), capture))
        for _ in range(ROUNDS)
    ]
    served, replayed = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{name}: {replayed / served:.2f} times as long "
        f"({replayed * 1000:.1f} ms replayed, {served * 1000:.1f} ms served)"
    )
    return replayed / served


def main(calls):
    os.environ["LANGSMITH_TRACING"] = "false"
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[calls, theirs], daemon=True).start()
    url = ours.recv()
    agents = {
        "OpenAI SDK loop": plain_loop(url),
        "LangGraph": langgraph(url),
        "LangGraph, streamed": langgraph(url, streaming=True),
        f"A stream of {CHUNKS} chunks": long_stream(ours.recv()),
    }
    ratios = []
    with TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        for name, run in agents.items():
            with heeler.cassette(path, "record"):
                run()
            with heeler.cassette(path), heeler.capture() as captured:
                run()
            if len(captured.trace.tool_calls) != (0 if "chunks" in name else calls):
                sys.exit("the run did not make its calls")
            ratios.append(ratio(name, run, path, heeler.capture))
            ratios.append(ratio(f"{name}, with no capture", run, path, nullcontext))
    return max(ratios) > 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 5))
