"""Asking a language model for a verdict. This is the one check that is no pure function."""
