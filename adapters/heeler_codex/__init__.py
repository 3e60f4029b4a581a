"""Reads the rollout files and the event streams of OpenAI's Codex, without Codex.

``_converter`` tells the two apart. ``_rollouts`` reads the files that Codex saves for each thread,
and ``_streams`` what ``codex exec --json`` prints. ``_steps`` reads the tool calls in both.
"""
