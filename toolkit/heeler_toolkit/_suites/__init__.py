"""Cases, the files that hold them, and the traces that each one checks."""
