"""The kinds of column, and how their raw values become stored numbers."""
