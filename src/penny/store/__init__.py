"""The SQLite store, and all of Penny's SQL.

`database` owns the connections. The other modules are plain functions of a connection: the engine combines them
into jobs, and each job is atomic.
"""
