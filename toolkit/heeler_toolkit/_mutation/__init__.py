"""Planting faults in passing runs, to see which of them a suite lets through."""
