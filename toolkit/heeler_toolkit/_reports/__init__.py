"""The results of running a suite, and the ways of showing them.

Results are built up in `results` (one run), `cases` and `suite_result`. Each `*_report` module
writes a suite's result in one format, and `report_lines` shows it on a terminal. `report` puts the
result and its formats together as the public `Report`.

The other modules are parts of these: for example, `run_log` stores a case's runs, `summary` words
what the formats share, and `run_text` and `diagnosis_lines` show a single run.
"""
