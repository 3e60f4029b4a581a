"""The vocabularies of span attributes, each read by one dialect.

A dialect's ``detect`` says how sure it is of a span, and the surest one's ``translate`` moves what
the attributes say into the span's fields. A dialect with ``marks`` is asked only about a span
whose name, or one of whose keys, starts with a mark.

Most vocabularies are near the GenAI conventions. Their dialects rename attributes to the
conventions' own, let ``GenAIDialect`` read those, and then add what is left.
"""
