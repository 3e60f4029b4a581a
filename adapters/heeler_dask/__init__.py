"""Converts and scores on a Dask cluster."""
