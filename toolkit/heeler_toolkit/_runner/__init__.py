"""Running a suite: from its cases to a report.

``run`` is the way in. Traces come from ``recorded``, which reads files and stores, or from
``live``, which calls the user's agent through ``agents`` and ``scheduling``. ``checking`` scores
each trace against its case, and ``scoreboard`` collects the results for the report.
"""
