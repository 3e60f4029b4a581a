"""A pytest plugin: the ``heeler_capture`` fixture, and the markers for repeats and cassettes.

Every pytest session imports this package, so it imports nothing itself.
"""
