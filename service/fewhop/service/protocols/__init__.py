"""The routes: /v1, the Open Inference Protocol, and the probes."""
