"""The layout of linked tables: sorted segments of rows, which can be read as of any time.

Only `graph` and `encoders.temporal` may import it. All other code goes through `GraphView`.
"""
