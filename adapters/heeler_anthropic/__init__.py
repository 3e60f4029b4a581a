"""Reads the logs of Claude Code and the Claude Agent SDK, without either.

``_converter`` sorts a log's lines into sessions, ``_lines`` reads and orders them, and ``_runs``
builds the spans. Any other log of Anthropic's messages is passed to ``heeler_logs``.
"""
