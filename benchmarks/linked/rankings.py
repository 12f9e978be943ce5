"""The rankings on public linked tables."""

import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from linked.sources import DATA

RANKINGS: dict[str, dict[str, str]] = {
    "online_retail": {
        "table": "customers",
        "events": "lines.invoice_id.customer_id",
        "where": "quantity > 0",
        "rank": "product_id",
        "horizon": "28d",
        "valid_from": "2011-10-14",
        "test_from": "2011-11-11",
    },
    "bitcoin_otc": {
        "table": "users",
        "events": "ratings.source",
        "rank": "target",
        "horizon": "30d",
    },
    "stack_travel": {
        "table": "users",
        "events": "comments.UserId",
        "rank": "PostId",
        "horizon": "7d",
    },
}


def graph_of(name: str) -> dict[str, Any]:
    """Return a set's tables as they are, with its ranking as the one task."""
    folder = (DATA / name).resolve()
    tables = tomllib.loads((folder / "graph.toml").read_text())["tables"]
    for table in tables.values():
        if "file" in table:
            table["file"] = str(folder / table["file"])
    return {"tables": tables, "tasks": {"next": RANKINGS[name]}}


def write_graph(name: str, out: Path) -> Path:
    """Write that as a file in the folder `out`, and return its path."""
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{name}.toml").write_text(tomlkit.dumps(graph_of(name)))
    return out / f"{name}.toml"
