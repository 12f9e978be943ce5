"""What every request passes: its connection, its admission and its reply."""
