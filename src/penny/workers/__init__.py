"""Child processes for work that is too slow or too large for the daemon. Each message is one line of JSON."""
