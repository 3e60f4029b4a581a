"""The traces that a command works on: read from files or a store, here or in other processes."""
