"""Picks the nodes around a seed that an encoder reads."""
