"""One module for each command, with `configure(parser)`, and its help as the docstring.

A command has `run(arguments)`, unless it has subcommands: each of those sets `act`.
"""
