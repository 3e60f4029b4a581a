"""Checks on tool calls: which, how many, in what order, with what, and on whose word."""
