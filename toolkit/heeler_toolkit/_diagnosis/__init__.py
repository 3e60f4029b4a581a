"""Where to look when a run went wrong.

``graph`` turns a trace into nodes and edges. Each of the ``rules`` reads that and yields
``findings``, which ``causes`` ranks. ``analysis`` does all three, and is the place to start
reading.
"""
