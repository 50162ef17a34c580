"""Penny's benchmarks. Run them from the top of the repository: `python -m scripts.benchmark NAME`."""
