"""A client for a running service."""

from fewhop.client.client import AsyncClient, Client
from fewhop.core.errors import FewhopError
from fewhop.core.inference.messages import Graph, Reply
from fewhop.core.schema.records import StoredNode, StoredRow

__all__ = ["AsyncClient", "Client", "FewhopError", "Graph", "Reply", "StoredNode", "StoredRow"]
