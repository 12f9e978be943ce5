"""Removes nodes from every place that holds a graph, while servers run."""
