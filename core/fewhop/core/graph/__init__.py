"""The graph: snapshots, the changes on top of them, and the views that kernels read."""
