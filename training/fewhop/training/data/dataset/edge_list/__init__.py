"""Reads a plain graph from tables of edges and nodes. Start at `read`."""
