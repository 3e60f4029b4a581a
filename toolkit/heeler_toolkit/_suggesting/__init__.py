"""Writing a suite of what holds in runs that are known to be good."""
