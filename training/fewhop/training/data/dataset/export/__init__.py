"""Writes a graph as Parquet files that are read back whole, as `fewhop graph export` does."""
