"""Reads Anthropic Messages. It needs no Anthropic package."""
