"""The hook for the OpenAI Agents SDK."""
