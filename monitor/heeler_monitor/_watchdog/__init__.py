"""The watchdog: what is wrong with the stored runs, and telling someone once."""
