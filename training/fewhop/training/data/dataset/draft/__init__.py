"""Drafts a graph.toml from some files, as `fewhop init` does. Start at `drafting`."""
