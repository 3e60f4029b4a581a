"""The scorers that interpret what was said, where the core's scorers compare what was recorded.

They follow rules and call no model. Nothing in the core depends on them.
"""
