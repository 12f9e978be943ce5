"""Model folders that serve another graph than the one that they were trained on."""

import shutil
from pathlib import Path

from fewhop.core.graph.layouts import TableSnapshot
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.releases.folder import ModelFolder


def with_tables(folder: ModelFolder, tables: Tables, path: Path) -> ModelFolder:
    copy = ModelFolder(path)
    shutil.copytree(folder.path, path, ignore=shutil.ignore_patterns("store.sqlite*"))
    write_snapshot(TableSnapshot(tables), folder.graph_id(), copy.snapshot_path)
    return copy
