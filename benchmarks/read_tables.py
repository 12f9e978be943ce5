"""Reads generated CSV files with text ids into a snapshot, at three sizes, beside pandas."""

import os
import subprocess
import sys
import tempfile
import time

from arguments import parser_of

# In processes of their own, since a child's peak memory starts from its parent's.
GENERATE = """
import duckdb, sys
edges = int(sys.argv[1])
nodes = edges // 10
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql("CREATE MACRO name(n) AS 'user-' || left(md5(n::VARCHAR), 16)")
duckdb.sql(f'''COPY (SELECT name(hash(i) % {nodes}) AS source, name(hash(i, 1) % {nodes}) AS target
    FROM range({edges}) t(i)) TO 'edges.csv' ''')
duckdb.sql(f'''COPY (SELECT name(i) AS id, hash(i, 2) % 9000 / 100 AS age, 'c' || hash(i, 3) % 40
    AS country, hash(i, 4) % 3 AS label FROM range({nodes}) t(i)) TO 'nodes.csv' ''')
"""
CONTESTANTS = {
    "pandas, to arrays of edges and features alone": """
import numpy, pandas
nodes, edges = pandas.read_csv("nodes.csv", index_col="id"), pandas.read_csv("edges.csv")
numpy.stack([nodes.index.get_indexer(edges[end]) for end in edges])
""",
    "fewhop, to a snapshot on disk": """
import pathlib, sys
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.training import Dataset
snapshot = Dataset.from_tables("edges.csv", "nodes.csv").snapshot
assert snapshot.size[1] > 0.8 * int(sys.argv[1])
assert len(snapshot.schema.entity_table().features.columns) == 2
write_snapshot(snapshot, "benchmark", pathlib.Path("graph.snapshot"))
""",
}


def measure(program: str, edges: int, folder: str) -> tuple[float, float]:
    """Seconds and GiB of a whole process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", program, str(edges)], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    unit = 2**30 if sys.platform == "darwin" else 2**20
    return time.perf_counter() - start, usage.ru_maxrss / unit


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    given, rows = parser.parse_args(), []
    for edges in (1_000, given.edges // 10, given.edges):  # the first shows what starting costs
        with tempfile.TemporaryDirectory() as folder:
            measure(GENERATE, edges, folder)
            found = {name: measure(code, edges, folder) for name, code in CONTESTANTS.items()}
        peer_seconds, peer_size = next(iter(found.values()))
        for name, (seconds, size) in found.items():
            took = f"{seconds:.1f} s", f"{seconds / peer_seconds:.2f}"
            rows.append([f"{edges:,}", name, *took, f"{size:.2f} GiB", f"{size / peer_size:.2f}"])
    header = ["Edges", "Reader", "Time", "Ratio", "Peak memory", "Ratio"]
    given.page.table("reading-tables", header, rows)


if __name__ == "__main__":
    main()
