"""Checks that the answer rests on what the agent was given.

``exchange`` gathers a run's replies and what each could draw on, which ``sources`` indexes.
``support`` then takes a reply sentence by sentence. It finds what the sentence asserts
(``assertions``), and checks its figures and names (``facts``), its polarity (``contradictions``)
and its wording (``novelty``). ``claims`` turns what was found into a score, and ``scorers`` into a
verdict.

Throughout, a *statement* is a sentence of the evidence or a key with its value. A *figure* is a
number, a date or a time, and its *holders* are the statements that have it. A *root* is a word's
stem.
"""

from heeler_toolkit._prose.grounding.scorers import GroundedInContext, NoContextHallucination

__all__ = ["GroundedInContext", "NoContextHallucination"]
