"""Schedules the work of requests, and follows promotions. It knows no HTTP."""
