"""The checks. Each is a small record of its parameters, and a pure function of a trace."""
