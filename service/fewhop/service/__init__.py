"""The HTTP service."""

from fewhop.service.app import create_app

__all__ = ["create_app"]
