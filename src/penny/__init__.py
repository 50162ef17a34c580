"""Penny, a personal AI assistant. Programs use `penny.client`."""

__version__ = "0.2.0.dev0"
