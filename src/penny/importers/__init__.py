"""Reads other programs' history, and Penny's own exports, into parts for the Import RPC. It runs in the client."""
