"""The faults: where in a run each can be planted, and how."""
