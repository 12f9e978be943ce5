"""Reads graphs and decides what training may see of them. Nothing here needs torch."""

from fewhop.core.errors import need_extra

need_extra("data", "duckdb", "pandas", "python_calamine", "scipy")
