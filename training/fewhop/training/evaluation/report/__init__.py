"""A release's report as one HTML file."""
