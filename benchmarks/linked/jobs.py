"""Hands a task to getML or to kumo-engine, as files in a scratch folder.

Each runs in its own Python, and in namespaces that have only a loopback interface. So it can reach
nothing and be reached by nothing, and no server that it starts outlives it. That needs Linux.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from linked.point_in_time import load
from linked.sources import examples_of, spec_of, write
from linked.stars import STARS
from linked.tasks import Task
from peer.environments import HERE, python_of

ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]


def run_getml(task: Task, folder: Path) -> None:
    """Leave FastProp's features and the guesses of getML's own trees in `folder`."""
    database, star, joins = load(task.graph, task.name), STARS[task.graph], []
    database.sql(star.population).order("n").write_parquet(str(folder / "examples.parquet"))
    for index, join in enumerate(star.joins):
        table = f"events{index}"
        events = database.sql(join.events).filter("id IS NOT NULL").order("t, id")
        events.write_parquet(str(folder / f"{table}.parquet"))
        joins.append({"table": table, "by": join.by, "windows": join.windows})
    _run("getml", "fastprop.py", folder, {"binary": task.binary, "joins": joins})


def run_kumo(task: Task, seed: int, folder: Path) -> None:
    """Leave the guesses of Kumo's GNN in `folder`. It gets the tables and links of graph.toml."""
    spec, database, tables = spec_of(task.graph), load(task.graph, task.name), {}
    (folder / "tables").mkdir()
    for name, table in spec.tables.items():
        if table.file:
            rows = database.table(name).df().drop(columns=["t", *table.ignore], errors="ignore")
        else:  # The table's rows are the ids that others link to.
            ids = [
                f"SELECT {column} AS id FROM {source}"
                for source, each in spec.tables.items()
                for column, target in each.links.items()
                if target == name
            ]
            rows = database.sql(" UNION ".join(ids)).distinct().order("id").df()
        write(rows, folder / "tables" / f"{name}.parquet")
        tables[name] = table.model_dump(include={"time", "links", "categories", "text"})
        tables[name]["id"] = table.id if table.file else "id"
    examples = examples_of(spec, task.name)
    write(examples, folder / "examples.parquet")
    write(examples[["id", "known", "target"]], folder / "tables" / "labels.parquet")
    tables["labels"] = {"id": None, "time": "known", "links": {"id": spec.tasks[task.name].table}}
    job = {"binary": task.binary, "query": task.query, "seed": seed, "tables": tables}
    _run("kumo", "kumo_gnn.py", folder, job)


def _run(peer: str, script: str, folder: Path, job: dict[str, Any]) -> None:
    if not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit(f"Running {peer} needs Linux, with unshare from util-linux and ip from iproute2.")
    (folder / "job.json").write_text(json.dumps(job))
    command = [*ISOLATED, python_of(peer), HERE / script, folder]
    subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)
