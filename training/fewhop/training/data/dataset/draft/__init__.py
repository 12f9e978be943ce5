"""Drafts a graph.toml from some files or a database, as `fewhop init` does. Start at `drafting`.

`sources` opens the tables, and `profile` describes their columns. `keys`, `times` and `tasks` then
fill in the `tables`. Each guesses only where one answer fits, and otherwise leaves "?".
"""
