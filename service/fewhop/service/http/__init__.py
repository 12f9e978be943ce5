"""HTTP, from the bytes of a request to those of its reply. It knows nothing of what routes do.

A `Connection` reads a request into an `Exchange`, `Admission` lets it in or refuses it, and the
endpoint of a route under `protocols` answers it. A small POST takes the short way, straight from
the connection to its `DirectRoute`. Any other request takes the long way, through ASGI.
"""
