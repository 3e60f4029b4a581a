"""The ``heeler`` command.

`process` is the entry point, and `main` finds each subcommand as a plugin. Only the module of the
subcommand that was asked for is imported, so that none pays for what another needs.
"""
