"""The checks that every hook must pass. Users import them from ``heeler.testing``.

`scenarios` has the runs that a framework is asked to make, and `checks` tests their traces. The
model is played by `server`, which sends scripted replies in the formats of `wire`.
"""
