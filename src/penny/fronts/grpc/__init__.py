"""The penny.v1 service."""
