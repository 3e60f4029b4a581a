"""Baselines, and deciding whether a change made the agent worse.

`baseline` writes and reads the file, and `compare` holds a report against it. Changes that need
no statistics are found in `compare` and `checks`. Drops in rates are judged in `rates`, with the
exact tests of `significance`.
"""
