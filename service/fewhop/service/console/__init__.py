"""The page for trying a release in a browser."""
