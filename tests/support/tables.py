"""Tables for tests, and what fewhop makes of them."""

import csv

from fewhop.core.graph.layouts import view_of
from fewhop.training import Dataset
from support.graphs import Plain, small_dataset

EDGES = "source,target\na,b\nb,c\nc,d\n"
NODES = "id,age,label\na,1.5,ok\nb,2.5,ok\nc,3.5,bad\nd,4.5,bad\n"


def read(folder, edges=EDGES, nodes=NODES, features=None, **options):
    """Each file is given as its text, its bytes, or (name, either)."""
    paths = []
    for name, content in {"edges.csv": edges, "nodes.csv": nodes, "more.csv": features}.items():
        name, content = content if isinstance(content, tuple) else (name, content)
        if isinstance(content, str | bytes):
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
            content = folder / name
        paths.append(content)
    return Dataset.from_tables(*paths, **options)


def graph_of(dataset):
    return Plain.of(view_of(dataset.snapshot))


def column(folder, cells, name="x", separator=",", **options):
    """A dataset whose nodes n0, n1, ... have these cells in one column."""
    path = folder / "column.csv"
    with path.open("w", newline="") as file:
        rows = ([f"n{at:04d}", cell, "ab"[at // 3 % 2]] for at, cell in enumerate(cells))
        header = ["id", name, "other" if name == "label" else "label"]
        csv.writer(file, delimiter=separator).writerows([header, *rows])
    return read(folder, "source,target\nn0000,n0001\n", path, **options)


def values(dataset, name="x"):
    nodes = graph_of(dataset).graph.nodes.values()
    return [node["label"] if name == "label" else node["features"].get(name) for node in nodes]


def write_accounts(folder, nodes=600):
    """The demo graph as accounts.csv and payments.csv."""
    graph = graph_of(small_dataset(nodes)).graph
    rows = [{"id": n, **v["features"], "status": v["label"]} for n, v in graph.nodes.items()]
    with (folder / "accounts.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    with (folder / "payments.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("payer", "payee"), *graph.edges])
    return folder / "payments.csv", folder / "accounts.csv"
