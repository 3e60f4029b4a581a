"""Heeler's plugin for pytest."""
