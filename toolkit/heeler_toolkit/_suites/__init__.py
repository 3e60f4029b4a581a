"""Cases, the files that hold them, and the traces that each one checks.

``load`` finds the files. ``data_suite`` reads YAML and JSON, looking each ``kind`` up in a
``catalogue``, and ``python_suite`` runs Python. Both give the ``TestCase`` of ``case``. Other
tools' suites are read by adapters, which ``formats`` finds.
"""
