"""Reads ATIF, the Agent Trajectory Interchange Format that Harbor writes, in ``_converter``."""
