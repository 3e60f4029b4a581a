"""Where the values in a run came from, and the check that arguments were not made up."""
