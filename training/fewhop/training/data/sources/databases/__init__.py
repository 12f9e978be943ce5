"""Reads the tables of PostgreSQL, SQLite and DuckDB databases, with their types.

`location` says where a database is, and `opening` connects to it. Each kind of database implements
`base.Database`, which lists its tables and reads them, all as of one moment.
"""
