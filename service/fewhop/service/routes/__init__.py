"""Routes only translate between HTTP and the dispatcher."""
