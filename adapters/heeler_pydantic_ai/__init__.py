"""Pydantic AI for Heeler: a hook, and readers of its histories and spans, which do not need it."""
