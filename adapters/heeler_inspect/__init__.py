"""Heeler's traces in Inspect AI."""
