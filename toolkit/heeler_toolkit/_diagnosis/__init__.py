"""Where to look when a run went wrong: its graph, findings on it, and their ranking."""
