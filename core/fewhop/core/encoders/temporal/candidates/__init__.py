"""Finds a ranking's candidates: the few items that are worth scoring for a row as of a time.

Each of a few *walks* goes along links to the table of items, and weighs those that it reaches.
`definitions` says what a walk is, `frontier` has its steps, and `kernel` runs the walks and merges
what they find. `popular` keeps the one list that is the same for all rows. Start at `finder`.
"""
