"""Asking a language model for a verdict. This is the only check that calls a model.

``record`` writes the run out, ``question`` makes a prompt of it, ``asking`` gets the votes, and
``scorer`` counts them.
"""
