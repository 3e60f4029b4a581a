"""Baselines, and deciding whether a change made the agent worse."""
