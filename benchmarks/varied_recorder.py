"""Records a simulated run as spans, with a noisy clock, noisy usage and the odd outage."""

import json
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from heeler import AgentTrace, ToolCall
from heeler._assembly.assemble import assemble
from heeler.plugin import Message, Run, Span, ToolRequest, Usage

OUTAGE_RATE = 0.015
ASIDES = (None, None, None, "Let me check.", "One moment.")


class Recorder:
    def __init__(self, rng, name, system, request):
        self.rng, self.now = rng, datetime(2026, 1, 1, tzinfo=UTC)
        self.now += timedelta(seconds=rng.randrange(10**7))
        self.root = Span(id=self.new_id(), kind="agent", name=name, started_at=self.now)
        self.spans, self.said = [self.root], [Message("system", system), Message("user", request)]
        self.preamble = int(rng.lognormvariate(6.2, 0.25))  # tool definitions and user memory

    def new_id(self):
        return self.rng.randbytes(8).hex()

    def add(self, kind, name, median_ms, **fields):
        end = self.now + timedelta(milliseconds=median_ms * self.rng.lognormvariate(0, 0.7))
        span = Span(id=self.new_id(), kind=kind, name=name, parent_id=self.root.id, **fields)
        span.started_at, span.ended_at = self.now, end
        self.spans.append(span)
        return span

    def reply(self, message):
        read = self.preamble + sum(len(said.content or "") // 4 + 12 for said in self.said)
        usage = Usage(input_tokens=read, output_tokens=int(self.rng.lognormvariate(4.2, 0.9)) + 5)
        heard = {"input_messages": list(self.said), "output_messages": [message]}
        self.now = self.add("llm", "chat", 900, model="gpt-4o-mini", usage=usage, **heard).ended_at
        self.said.append(message)

    def turn(self, *calls):
        """Ask for each (tool, arguments, result) at once. A result may be an exception."""
        if self.rng.random() < OUTAGE_RATE:
            self.turn((*calls[0][:2], TimeoutError("timed out after 30 s")))
        asked = [ToolRequest(tool, given, f"call_{self.new_id()}") for tool, given, _ in calls]
        self.reply(Message("assistant", self.rng.choice(ASIDES), asked))
        spans = []
        for request, (tool, given, result) in zip(asked, calls, strict=True):
            failed = isinstance(result, Exception)
            text = str(result) if failed or isinstance(result, str) else json.dumps(result)
            outcome = {"error": text} if failed else {"output": text}
            spans.append(self.add("tool", tool, 150, input=given, call_id=request.id, **outcome))
            self.said.append(Message("tool", text, tool_call_id=request.id))
        self.now = max(span.ended_at for span in spans)

    def in_any_order(self, calls):
        calls = self.rng.sample(calls, len(calls))
        for together in [calls] if self.rng.random() < 0.5 else [[call] for call in calls]:
            self.turn(*together)

    def retrieve(self, tool, query, pages):
        documents = [{"id": f"hb-{key}", "content": text} for key, text in pages.items()]
        self.turn((tool, {"query": query, "top_k": self.rng.choice((3, 3, 5))}, documents))
        around, found = self.spans[-1], {"query": query, "documents": documents}
        inner = {"id": self.new_id(), "parent_id": around.id, "call_id": None, "output": None}
        self.spans.append(replace(around, kind="retrieval", name="kb", attributes=found, **inner))

    def answer(self, text, *, flat=False):
        self.reply(Message("assistant", text))
        self.root.ended_at = self.now
        trace = assemble(Run(id=self.new_id(), spans=self.spans))
        if not flat:
            return trace
        calls = [ToolCall(c.name, c.arguments, c.output, c.error) for c in trace.tool_calls]
        figures = {"total_tokens": trace.total_tokens, "total_latency_ms": trace.total_latency_ms}
        return AgentTrace(trace.input, text, calls, id=trace.id, name=trace.name, **figures)
