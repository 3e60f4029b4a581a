"""The built-in rules. Each is an entry point in ``heeler.rules``."""
