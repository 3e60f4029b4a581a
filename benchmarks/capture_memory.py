"""Measure whether memory stays flat over many captures in one process.

Usage: python benchmarks/capture_memory.py [CAPTURES]

Each capture is a LangChain model call and tool call if LangChain is installed, so that a hook is
part of the measurement, and manual spans otherwise.
"""

import gc
import sys
import tracemalloc

import heeler

MOST_BYTES_PER_CAPTURE = 16
WARM_UP = 500


def make_agent():
    try:
        from langchain_core.language_models import FakeListChatModel
        from langchain_core.tools import tool
    except ImportError:
        return "manual spans", heeler.span("search", kind="tool")(lambda: "AZ1")

    @tool
    def search(city: str) -> str:
        """Find flights."""
        return "AZ1"

    chain = FakeListChatModel(responses=["Rome"]) | (lambda reply: reply.content) | search
    return "LangChain", lambda: chain.invoke("Where to?")


def memory_after(agent, captures):
    for _ in range(captures):
        with heeler.capture() as captured:
            agent()
        if len(captured.trace.tool_calls) != 1:
            sys.exit("the capture missed the tool call")
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def main(captures):
    name, agent = make_agent()
    tracemalloc.start()
    settled = memory_after(agent, WARM_UP)
    grown = memory_after(agent, captures) - settled
    print(f"{name}: {captures:,} captures grew memory by {grown:,} bytes")
    return grown > captures * MOST_BYTES_PER_CAPTURE


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
