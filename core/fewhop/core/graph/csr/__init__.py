"""The layout of a plain graph: compressed sparse rows (CSR), with changes laid over them.

Only `graph` and `encoders.csr` may import it. All other code goes through `GraphView`.
"""
