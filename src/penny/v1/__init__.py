"""Code generated from proto/penny/v1 by scripts/generate.py."""
