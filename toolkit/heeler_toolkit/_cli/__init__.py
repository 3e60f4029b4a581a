"""The ``heeler`` command. Each subcommand is a plugin, in a file of its own."""
