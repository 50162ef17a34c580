"""Model providers, and all of Penny's HTTP.

A protocol is a request builder and a decoder, both free of I/O. `runner` does the rest for all of them.
"""
