"""Finds leaks: what an example would read in training, and a server could not at its time.

Start at `checks`. Everything here reads a `Snapshot`, so it holds for files and for a live graph.
"""
