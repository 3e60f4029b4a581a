"""Checks on the final answer that need no sources."""
