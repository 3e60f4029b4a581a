"""The commands. Each imports the monitor's libraries only when it is run."""
