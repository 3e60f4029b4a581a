"""Reads the JSON traces of agentdog."""
