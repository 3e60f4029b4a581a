"""Reads Langfuse's exports and its OpenTelemetry spans, without the Langfuse package.

Langfuse calls a step an "observation", and a model call a "generation".

- ``_converter`` and ``_dialect`` are the entry points.
- ``_records`` finds the traces and observations in a file, and ``_fields`` decodes their values.
- ``_runs`` joins the records of one trace, and ``_observations`` makes their spans.
- ``_generations``, ``_steps`` and ``_usage`` read what an observation holds.
"""
