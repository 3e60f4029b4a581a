"""The hook for the OpenAI SDK."""
