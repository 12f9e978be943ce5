"""The encoders that read linked tables as of a time."""
