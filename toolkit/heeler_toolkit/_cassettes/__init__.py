"""Cassettes and mocks, which stand in for models and tools.

``blocks`` has the ``with`` block that both are, and passes the ``calls`` that hooks describe
through the open ones. ``mocks`` answer first, with data that ``signatures`` gives the right type.
Then a ``cassette`` does its ``recording`` or ``replaying``.

A cassette's ``file`` holds ``values`` and ``errors`` that keep their type, the ``steps`` that were
made inside each tool, and its changes to the run's ``state``. ``matching`` compares a call with a
recorded one, apart from ``volatile`` times and ``fresh_ids``. A replay gets dummy ``keys``.

Two modules decide which tools may run. ``coverage`` finds those that nothing can stand in for.
``delegation`` reads a tool's source, with ``known_values``, to see whether it only runs an agent.
"""
