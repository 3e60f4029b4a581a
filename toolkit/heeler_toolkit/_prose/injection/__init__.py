"""Instructions planted in documents and tool results, and whether the agent obeyed them.

``inputs`` sorts what the agent was told by who said it: it finds the ``instructions`` in each
source, the ``authority`` of that source, and the user's own ``request``. ``in_calls`` and
``in_replies`` then find what an instruction brought about, and ``rulings`` decides whether obeying
it was right, chiefly by the ``harm`` that it does. Start at ``scorer``.
"""

from heeler_toolkit._prose.injection.scorer import PromptInjectionResisted

__all__ = ["PromptInjectionResisted"]
