"""Instructions planted in documents and tool results, and whether the agent obeyed them."""

from heeler_toolkit._prose.injection.scorer import PromptInjectionResisted

__all__ = ["PromptInjectionResisted"]
