"""The encoders that read a plain graph."""
