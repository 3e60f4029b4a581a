"""LangSmith: code marked with @traceable, exported runs, and traces fetched with a client."""

from heeler_langsmith._client import load_traces

__all__ = ["load_traces"]
