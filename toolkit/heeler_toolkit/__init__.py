"""What Heeler builds on traces and verdicts: suites, reports, gates, diagnosis and the commands.

The scorers that interpret prose or ask a model are here too. Import all of these from ``heeler``.
"""
