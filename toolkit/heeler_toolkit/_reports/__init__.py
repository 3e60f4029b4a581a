"""The results of running a suite, and the ways of showing them.

Results are built up in `results` (one run), `cases` and `suite_result`. Each `*_report` module
writes a suite's result in one format, and `report_lines` shows it on a terminal. `report` puts the
result and its formats together as the public `Report`.
"""
