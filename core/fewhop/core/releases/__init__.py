"""Releases and the model folders that hold them."""
