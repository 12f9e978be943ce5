"""Puts the app together, and starts its processes."""
