"""The source that reads a PostgreSQL database's log, by logical replication with pgoutput."""

from fewhop.core.errors import need_extra

need_extra("postgres", "psycopg2", "duckdb")
