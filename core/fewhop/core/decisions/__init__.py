"""The decision log: what was asked and answered, and what it takes to explain that later."""
