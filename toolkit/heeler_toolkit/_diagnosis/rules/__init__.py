"""The built-in rules. Each is an entry point in ``heeler.rules``.

A rule's docstring is shown to users. Where a rule can miss a fault that the trace does record, the
function just above it is its ``doubt``, which keeps ``NoFinding`` from passing.
"""
