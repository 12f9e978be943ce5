"""Graphs from users' own tables, and back. Nothing here imports torch."""
