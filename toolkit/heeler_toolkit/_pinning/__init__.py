"""Turning a bad run into a regression test, for ``heeler pin``.

An ``incident`` is the run with the turns that led up to it. Its ``situation`` is what its tools and
retrievers gave, which becomes a cassette. The checks are for the ``faults`` that Heeler finds in
it, or are copied ``from_suite``, and ``guards`` keep an agent from passing them by doing nothing.
``pin`` puts these together, and tries the case before it is written.
"""
