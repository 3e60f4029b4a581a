"""Secrets: recognising them, failing a run that leaks one, and keeping them out of output."""
