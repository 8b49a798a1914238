"""A seeded, made-up cluster, and a light API server for it."""
