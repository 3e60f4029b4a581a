"""OpenAI for Heeler: hooks for its two SDKs, and a reader of chat logs that needs neither."""

from heeler_openai._judge import OpenAIModel

__all__ = ["OpenAIModel"]
