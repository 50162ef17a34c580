"""The embedded model.

The daemon imports `models` and `runtime`. Everything heavy runs in two kinds of child process, each under
`supervisor`: `fetcher` downloads and converts a model, and `server` serves one.
"""
