"""Linked tables with times: from a graph.toml to tables, and from their labels to examples."""
