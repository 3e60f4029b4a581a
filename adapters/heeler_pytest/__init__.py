"""A pytest plugin: the ``heeler_capture`` fixture and the ``heeler`` marker.

Every pytest session imports this package, so it imports nothing itself.
"""
