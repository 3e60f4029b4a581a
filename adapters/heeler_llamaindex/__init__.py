"""LlamaIndex agents, workflows and query engines: live runs, and what their objects dump as JSON.

In a live run, `_dispatcher` turns LlamaIndex's instrumentation into signals, and `_routing` finds
the recorder for each. `_translate` then has `_workflows`, `_models`, `_tools` or `_engines` fill in
a span. `_replay` lets cassettes and mocks stand in for tools and retrievers.

`_converter` and `_dumps` read saved files, and import nothing of LlamaIndex. Nor do the modules
that both halves share: `_message_parts`, `_replies` and `_text_agents`.
"""

from heeler_llamaindex._hook import HeelerHandler

__all__ = ["HeelerHandler"]
