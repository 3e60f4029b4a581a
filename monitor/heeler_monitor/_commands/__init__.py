"""The monitor's commands.

``heeler --help`` imports them all, so each imports the monitor's libraries only when it is run.
"""
