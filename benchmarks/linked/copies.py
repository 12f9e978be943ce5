"""Model folders that serve another graph than the one that they were trained on."""

from pathlib import Path

import numpy as np

from fewhop.core.graph.layouts import TableSnapshot
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.graph.temporal.packed import ARRIVED, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.releases.folder import ModelFolder
from harness import fresh_copy


def with_graph(folder: ModelFolder, snapshot: Snapshot, path: Path) -> ModelFolder:
    """Copy a folder's releases to `path`, with `snapshot` as the graph that they began with."""
    copy = fresh_copy(folder, path)
    copy.snapshot_path.unlink()
    write_snapshot(snapshot, folder.graph_id(), copy.snapshot_path)
    return copy


def known_before(snapshot: TableSnapshot, time: int) -> TableSnapshot:
    """Return the graph of only the rows and labels that had arrived before `time`."""
    schema, content = snapshot.storage.schema, snapshot.storage.segments[0].content
    known = np.maximum(content.rows[:-1, TIME], content.all_spans()[:, ARRIVED]) < time
    is_row = ~schema.holds_labels[content.rows[:-1, TABLE]]
    named = content.taken(np.flatnonzero(~known & is_row)).placeholders()
    parts = [content.taken(np.flatnonzero(known)), named]
    return TableSnapshot(Tables.of(schema, parts).flattened())
