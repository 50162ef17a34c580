"""The SQLite store, and all of Penny's SQL.

`database` owns the connections. The other modules are plain functions of a connection: their callers combine
them into jobs, and each job is atomic.
"""
