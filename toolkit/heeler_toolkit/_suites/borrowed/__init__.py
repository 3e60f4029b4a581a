"""Suites written for other tools, read as they are and checked by Heeler's scorers."""
