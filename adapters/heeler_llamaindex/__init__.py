"""LlamaIndex agents, workflows and query engines."""

from heeler_llamaindex._handler import HeelerHandler

__all__ = ["HeelerHandler"]
