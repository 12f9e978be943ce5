"""What every request passes, in plain ASGI."""
