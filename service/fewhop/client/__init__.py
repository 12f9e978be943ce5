"""A client for a running service."""

from fewhop.client.client import AsyncClient, Client
from fewhop.core.errors import FewhopError

__all__ = ["AsyncClient", "Client", "FewhopError"]
