"""Penny, a personal AI assistant. Programs use `penny.client`."""

__version__ = "0.1.0"
