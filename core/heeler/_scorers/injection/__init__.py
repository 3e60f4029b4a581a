"""Instructions planted in documents and tool results, and whether the agent obeyed them."""

from heeler._scorers.injection.scorer import PromptInjectionResisted

__all__ = ["PromptInjectionResisted"]
