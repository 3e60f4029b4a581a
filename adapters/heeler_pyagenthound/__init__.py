"""Runs pyagenthound's test cases as suites."""
