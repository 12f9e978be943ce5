"""Layers and losses that teachers and students share."""
