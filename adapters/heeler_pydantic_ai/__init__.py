"""Pydantic AI for Heeler: a hook, and the vocabulary of its spans, which needs no Pydantic AI."""
