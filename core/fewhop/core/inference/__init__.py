"""Answers a request from a release and a view, for HTTP, Python and the command line alike."""
