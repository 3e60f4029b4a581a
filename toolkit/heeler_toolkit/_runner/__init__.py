"""Running a suite: from its cases to a report.

``run`` is the way in. Traces come from ``recorded``, which reads files and stores, or from
``live``, which calls the user's agent through ``agents`` and ``scheduling``. ``checking`` scores
each trace against its case, and ``scoreboard`` collects the results for the report.

``cassettes`` settles which of the ``cassette_files`` each run has, ``standing_in`` makes a run
inside its cassette and mocks, and ``stopped`` says what may be concluded from a run with a miss.
"""
