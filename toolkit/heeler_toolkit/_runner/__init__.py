"""Running cases on traces."""
