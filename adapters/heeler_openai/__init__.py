"""The OpenAI Agents SDK, live and exported, and any OpenAI-compatible endpoint as a judge.

- Live runs: ``_hook`` installs ``_patches``, which report each call of the runner to ``_live_runs``
  and each of the SDK's spans to ``_live_steps``.
- Cassettes and mocks: ``_stand_ins`` finds where each tool runs, and ``_tool_calls`` describes the
  call. ``_uploads`` keeps a replay's traces from going to OpenAI.
- Exports: ``_converter`` finds the spans, ``_exported_spans`` reads each, and ``_exported_trees``
  works out what takes several spans to see.
- ``_span_data`` reads what the SDK's spans hold, for both.
- ``_judge`` has ``OpenAIModel``.

Calls through the plain OpenAI client are captured by ``heeler_http``, and its logs are read by
``heeler_logs``.
"""

from heeler_openai._judge import OpenAIModel

__all__ = ["OpenAIModel"]
