"""A client for a running service."""

from fewhop.client.client import Client
from fewhop.core.errors import FewhopError

__all__ = ["Client", "FewhopError"]
