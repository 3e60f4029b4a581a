"""Reads AgentEval's JSON traces and reports, and runs its scenarios as suites."""
