"""Requests, connections and the meaning of HTTP errors."""
