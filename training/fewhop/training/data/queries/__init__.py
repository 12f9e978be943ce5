"""Derives a task's examples and labels from the graph's own rows, as its `LabelQuery` says.

1. `expressions` parses `where` and `target`, and runs them in a DuckDB that can reach nothing else.
2. `plan` follows the links from the events to the task's table, and finds each named column.
3. `timelines` says which version of each row counts for the examples of each time.
4. `events` joins those versions along the links, and reads their cells.
5. `derivation` finds the rows that are active at each time, and aggregates their events.
   For a ranking, `items` collects what those events name.
6. `examples` chooses the times and the splits, and lays the labels over a snapshot.
"""
