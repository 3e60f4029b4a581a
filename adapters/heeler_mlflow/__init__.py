"""Reads MLflow's traces, without MLflow.

``_converter`` reads MLflow's own JSON and its tables of search results. ``_dialect`` reads the
attributes of the spans, whether they are in those or arrive by OTLP.
"""
