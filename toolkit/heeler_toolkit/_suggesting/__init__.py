"""Writing a suite of what holds in runs that are known to be good.

Start at `suggest`. It counts what the runs do (`survey`), tells their tasks apart (`tasks`),
proposes checks (`proposals`), keeps those that pass (`trial`) and say something new (`pruning`),
and writes them as YAML (`draft`).
"""
