"""Reads the linked tables that a graph.toml describes. Start at `read`."""
