"""The vocabularies of span attributes, each read by one dialect.

A dialect's ``detect`` says how sure it is of a span, and the surest one's ``translate`` moves what
the attributes say into the span's fields. ``marks`` lists how the names open without which it need
not be asked. Each module starts with tables of where its vocabulary keeps things.

Most vocabularies are near the GenAI conventions. Their dialects rename attributes to the
conventions' own, let ``GenAIDialect`` read those, and then add what is left.
"""
