"""What a graph holds and what a change may say: tables, columns, tasks, ids and values."""
