"""Reads the JSON traces of agentdog, without agentdog. The converter is in ``_converter``."""
