"""Datasets: a graph with its features, labels and split, as read from files."""
