"""Stores: Redis for many machines, and SQLite in the model folder, which needs no server."""
