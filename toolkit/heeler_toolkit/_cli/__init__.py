"""The ``heeler`` command.

`process` is the entry point, and `main` finds each subcommand as a plugin. Only the module of the
subcommand that was asked for is imported, which keeps start-up short. `options`, `output`,
`report_files` and `one_trace` hold what several subcommands share.
"""
