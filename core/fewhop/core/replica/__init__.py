"""A process's own copy of the live graph, and how it reads, writes and compacts the store."""
