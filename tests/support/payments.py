"""The tables that the `linked` fixture was trained on, and stores that hold other forms of them."""

from functools import cache

import numpy as np

from fewhop.core.graph.layouts import TableSnapshot, view_of
from fewhop.core.graph.snapshot_file import read_header, read_snapshot, write_snapshot
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica.snapshots import fill
from fewhop.core.schema.times import parse_time


@cache
def frames():
    """By table, and the labels by their task."""
    from fewhop.training.data.sources.public.payments import generate_payments

    spec = generate_payments(1500)
    parts = spec["tables"] | spec["tasks"]
    return {name: part["file"] for name, part in parts.items() if "file" in part}


def as_read(folder, keep=None, empty=False):
    """The graph that training read from the frames. `keep` is for both logs."""
    tables = read_snapshot(ModelFolder(folder).snapshot_path).storage
    kept = [
        table.model_copy(update={"keep": keep}) if table.name in ("logins", "payments") else table
        for table in tables.schema.tables
    ]
    schema = StoredSchema(tables=tuple(kept), tasks=tables.schema.tasks)
    content = tables.segments[0].content
    rows = content.taken(np.empty(0, np.int64)) if empty else content
    return view_of(TableSnapshot(Tables.of(schema, [rows])))


def fill_with(view, folder, url, scratch):
    graph_id = read_header(ModelFolder(folder).snapshot_path).graph_id
    write_snapshot(view.snapshot, graph_id, scratch / "start.snapshot")
    fill(store := open_store(url, None), scratch / "start.snapshot")
    store.close()


def timeline_of(view, account, at):
    """All its logins, the payments that it made, and those that it got."""
    row = view.describe(account, slice(0, 1 << 30), at=parse_time(at))
    return [part.rows for part in row.timeline]
