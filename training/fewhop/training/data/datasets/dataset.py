"""The public face of a dataset."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import TableSnapshot
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.training.data.datasets.arrays import Arrays
from fewhop.training.data.datasets.networkx_graphs import as_rows
from fewhop.training.data.datasets.pyg import read_pyg
from fewhop.training.data.datasets.sources import published_metric, read_source
from fewhop.training.data.linked.live import fitted
from fewhop.training.data.linked.payments import generate_payments
from fewhop.training.data.linked.read import read_linked
from fewhop.training.data.linked.spec import Graph, naming, read_spec
from fewhop.training.data.tables.files import is_path
from fewhop.training.data.tables.graph import read_tables
from fewhop.training.data.tables.reading import Options, Reading, Role, parsed_options
from fewhop.training.data.task import Kind, Metric


@dataclass(frozen=True)
class Dataset:
    """A graph with its features, labels and split. Make one with `load` or a `from_` method."""

    name: str
    warnings: tuple[str, ...]
    _snapshot: Snapshot
    _metric: Metric | None = None
    _roles: tuple[Role, ...] = ()
    _edge_rows: int | None = None
    _periods: Array | None = field(default=None, compare=False)
    _settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Those of training that its description gives."""

    def __repr__(self) -> str:
        if tables := self._snapshot.tables:
            return f"Dataset({self.name!r}, rows={tables.rows}, links={tables.links})"
        return f"Dataset({self.name!r}, nodes={self._snapshot.nodes}, edges={self._snapshot.edges})"

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        data_dir: str | os.PathLike[str] | None = None,
        *,
        kind: Kind | None = None,
    ) -> "Dataset":
        """Read a public set by name, the generated `demo` or `payments`, or a `.npz` or `.mat`
        file.

        A public set is looked for under `data_dir` (by default `FEWHOP_DATA_DIR`), which is never
        written to, and is otherwise downloaded into the cache.
        """
        if str(source).lower() == "payments":
            return replace(cls.from_graph(generate_payments()), name="payments")
        data_dir = data_dir or os.environ.get("FEWHOP_DATA_DIR")
        arrays = read_source(os.fspath(source), Path(data_dir).expanduser() if data_dir else None)
        metric = None if kind == "regression" else published_metric(str(source))
        protocol = {"known_labels": "training"}  # as published figures have it, in service too
        return replace(cls._of(Path(source).name, arrays, kind), _metric=metric, _settings=protocol)

    @classmethod
    def from_tables(
        cls, edges: Any, nodes: Any = None, features: Any = None, **options: Any
    ) -> "Dataset":
        """Read tables, each a path or a pandas, Polars or Arrow frame, and join them by id.

        A table that is in parts is a list of those, a folder or a pattern such as `edges-*.csv`.
        `features` may also be a matrix. The options are the flags of `fewhop inspect`, such as
        `label="fraud"`, `split="signed_up"`, `ignore=["name", "email"]` and `edge_features="fee"`.
        """
        return cls._read(edges, nodes, features, Reading(parsed_options(options)))

    @classmethod
    def from_graph(
        cls, graph: str | os.PathLike[str] | Mapping[str, Any], task: str | None = None
    ) -> "Dataset":
        """Read linked tables, as a `graph.toml` describes them, or a mapping of the same shape.

        In a mapping, each `file` may be a data frame. `task` is needed where there are several.
        """
        return cls._linked(graph, task, Reading(Options()))

    @classmethod
    def _linked(cls, graph: Graph, task: str | None, reading: Reading) -> "Dataset":
        with naming(graph):
            spec = read_spec(graph)
            if reading.live and reading.live.tables:
                spec, tasks = fitted(spec, task, reading.live.tables.schema, reading.merging)
            else:
                tasks = [spec.task(task)]
            (tables,) = read_linked(spec, tasks, reading)
        keys = {"metric", "positive_class", "precision"}
        aims = spec.tasks[tasks[0]].model_dump(include=keys, exclude_none=True) if tasks else {}
        facts = tuple(reading.warnings), TableSnapshot(tables), aims.get("metric")
        return cls(tables.schema.tables[-1].name, *facts, tuple(reading.roles), _settings=aims)

    @classmethod
    def from_networkx(cls, graph: Any, **options: Any) -> "Dataset":
        """A node's id is `str(node)`, and its attributes are its columns, as in `from_tables`.

        `edge_features="weight"` keeps that attribute of the edges.
        """
        edges, nodes, names = as_rows(graph, bool(parsed_options(options).edge_features))
        dataset = cls.from_tables(edges, nodes, **names | options)
        return replace(dataset, name="networkx")

    @classmethod
    def _read(cls, edges: Any, nodes: Any, features: Any, reading: Reading) -> "Dataset":
        snapshot = read_tables(edges, nodes, features, reading)
        firsts = (each[0] if isinstance(each, list) else each for each in (nodes, edges))
        name = next((Path(each).name for each in firsts if is_path(each)), "tables")
        notes = tuple(reading.roles), reading.edge_rows, reading.periods
        return cls(name, tuple(reading.warnings), snapshot, None, *notes)

    @classmethod
    def from_pyg(cls, data: Any, *, kind: Kind | None = None) -> "Dataset":
        """Take `edge_index` and `y` from a PyG `Data`, and any `x`, `edge_attr` and split.

        A node's id is its number. A negative or NaN label means that it has none. `y` may have
        a column of 0 and 1 for each class. With `kind="regression"` it holds numbers, and only NaN
        is no label. A split is `train_mask` or `train_idx`, and so on.
        """
        return cls._of("pyg", read_pyg(data), kind)

    @classmethod
    def _of(cls, name: str, arrays: Arrays, kind: Kind | None = None) -> "Dataset":
        try:
            snapshot, warnings = arrays.snapshot(parsed_options({"kind": kind}).kind)
        except ValueError as error:
            raise FewhopError(f"{name}: {error}.") from error
        return cls(name, tuple(warnings), snapshot)
