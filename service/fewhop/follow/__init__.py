"""Change data capture: keeps the live graph in step with a database or a stream, exactly once."""
