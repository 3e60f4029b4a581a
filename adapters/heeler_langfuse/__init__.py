"""Reads Langfuse exports. It needs no Langfuse package."""
