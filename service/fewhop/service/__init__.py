"""The HTTP service."""

from fewhop.service.server.app import create_app

__all__ = ["create_app"]
