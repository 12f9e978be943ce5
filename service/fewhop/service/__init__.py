"""The HTTP service."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewhop.service.server.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    """Import `create_app` only when it is asked for. The command line needs just the settings."""
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fewhop.service.server.app import create_app

    return create_app
