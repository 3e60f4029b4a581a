"""The hook for the OpenAI Agents SDK, and the reader of its exports."""
