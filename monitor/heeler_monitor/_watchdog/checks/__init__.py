"""What counts as wrong, and as over. These are pure functions of the calls."""
