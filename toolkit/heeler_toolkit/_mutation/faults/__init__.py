"""The faults. Each is a function that yields the sites in a good run at which it can be planted.

A site is yielded only if the changed run is surely wrong. Otherwise a suite would lose points for
passing a run that may be right.
"""
