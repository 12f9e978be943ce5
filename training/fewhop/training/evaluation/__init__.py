"""Scores exported models, chooses among them, and writes the report."""
