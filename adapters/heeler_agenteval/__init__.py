"""Reads the JSON traces of AgentEval."""
