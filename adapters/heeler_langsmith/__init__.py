"""LangSmith: code marked with @traceable, exported runs, and traces fetched with a client.

LangSmith calls each step a "run", and a tree of runs a "trace". A run becomes one of Heeler's
spans. Only the hook needs the LangSmith package.

- Exports: ``_converter`` is the entry point. ``_records`` finds the runs in a file, ``_rows`` puts
  each in one form, ``_uploaded`` makes its span, and ``_traces`` joins the spans of a trace.
- ``_dialect`` reads runs that were sent as OpenTelemetry spans, and ``_client`` fetches them.
- Live runs: ``_hook`` installs ``_patches``, which start and end the spans in ``_live_steps``.
  ``_stand_ins`` lets a cassette or a mock answer for a tool.
- ``_runs`` reads a run's inputs and outputs, for all of these.
"""

from heeler_langsmith._client import load_traces

__all__ = ["load_traces"]
