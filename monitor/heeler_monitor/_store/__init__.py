"""Runs in SQLite or PostgreSQL: what arrived, and the figures that are derived from it."""
