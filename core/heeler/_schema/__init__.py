"""The records that everything else reads and writes."""
