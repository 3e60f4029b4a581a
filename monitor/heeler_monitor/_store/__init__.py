"""The store: runs in SQLite or PostgreSQL.

It keeps what arrived as it was, whether OTLP spans (``receiving``) or whole traces (``saving``).
``fetching`` makes a run's trace from those rows. ``indexing`` later derives each run's figures and
findings from its trace, and ``queries`` finds runs by them. ``tables`` describes the schema.
"""
