"""Linked tables with times, and their rows as of any moment."""
