"""Cassettes and mocks, which stand in for models and tools.

``blocks`` has the ``with`` block that both are, and passes the ``calls`` that hooks describe
through the open ones. ``mocks`` answer first, with data that ``signatures`` gives the right type.
Then a ``cassette`` does its ``recording`` or ``replaying``.

A cassette's ``file`` holds ``values`` and ``errors`` that keep their type, and the ``steps`` that
were made inside each tool. ``matching`` compares a call with a recorded one, apart from what
is ``volatile``. Two modules keep tools from running: ``coverage`` finds those that nothing can
stand in for, and ``delegation`` recognises those that are harmless because they only run an agent.
"""
