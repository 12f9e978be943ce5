"""Brings a dataset into a live graph, as `fewhop graph import` does. Start at `importing`."""
