"""Model providers, and all of Penny's HTTP. `servers.Providers` is the way in.

A wire is a protocol's request builder and decoder, both free of I/O. `runner` does the rest for all of them.
"""
