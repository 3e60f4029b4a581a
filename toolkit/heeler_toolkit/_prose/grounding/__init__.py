"""Checks that the answer rests on what the agent was given. ``claims`` has the method."""

from heeler_toolkit._prose.grounding.scorers import GroundedInContext, NoContextHallucination

__all__ = ["GroundedInContext", "NoContextHallucination"]
