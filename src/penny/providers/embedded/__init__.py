"""The embedded model.

The daemon uses `models` and `runtime`. Everything heavy runs in two kinds of child process, each under `supervisor`:
`downloader` downloads a model and converts it if it is one of the `releases`, and `server` serves one.
"""
