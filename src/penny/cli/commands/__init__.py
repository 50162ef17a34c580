"""One module for each command, with `configure(parser)`, `run(arguments)`, and its help as the docstring."""
