"""Telling people of incidents: what an alert says, where it goes, and delivering it once."""
