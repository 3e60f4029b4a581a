"""Spans in, a trace out. This is the only place that knows how to count."""
