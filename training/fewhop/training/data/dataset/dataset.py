"""A dataset is a graph that was read for training, with its labels and its split."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fewhop.core.errors import FewhopError, listed, option
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.training.data.dataset.edge_list.read import read_plain_graph
from fewhop.training.data.dataset.graph_toml.database import with_database_rows
from fewhop.training.data.dataset.graph_toml.live import (
    in_live_order,
    live_tasks,
    refuse_timeless_additions,
)
from fewhop.training.data.dataset.graph_toml.read import read_graph
from fewhop.training.data.dataset.graph_toml.spec import (
    GraphSource,
    GraphSpec,
    naming_file,
    read_spec,
)
from fewhop.training.data.dataset.leaks.checks import refuse_leaks, refuse_timeless_links
from fewhop.training.data.queries.examples import with_derived_labels
from fewhop.training.data.sources.arrays import Arrays
from fewhop.training.data.sources.databases.location import refuse_database
from fewhop.training.data.sources.files import is_path
from fewhop.training.data.sources.networkx_graphs import as_rows
from fewhop.training.data.sources.public.catalog import published_metric, read_source
from fewhop.training.data.sources.public.payments import generate_payments
from fewhop.training.data.sources.pyg import read_pyg
from fewhop.training.data.sources.reading import Reading, Role
from fewhop.training.data.sources.table import listed_names
from fewhop.training.data_options import LabelKind, parsed_options


@dataclass(frozen=True, kw_only=True)
class _Contents:
    """What fewhop's own code reads of a dataset. It is no part of the documented interface."""

    snapshot: Snapshot
    metric: str | None = None
    """The metric that its description or its publishers name."""
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The settings of training that its description gives."""
    periods: Array | None = field(default=None, compare=False)
    """Under a split of nodes by time, the `Split` of each one's time, labelled or not."""
    roles: tuple[Role, ...] = ()
    """What became of each column of its tables."""
    edge_rows: int | None = None
    """How many rows its table of edges had, with repeats and both directions."""
    parts: "tuple[Dataset, ...]" = ()
    """Where it has several tasks, the dataset of each. They share its tables."""

    def each_task(self) -> "tuple[Dataset, ...]":
        """Return a dataset for each of its tasks."""
        assert isinstance(self, Dataset)
        return self.parts or (self,)


@dataclass(frozen=True)
class Dataset(_Contents):
    """A graph with its features, labels and split. Make one with `load` or a `from_` method."""

    name: str
    """The name of the set, the file or the task, which the report shows."""
    warnings: tuple[str, ...]
    """What was left out or chosen while it was read."""

    def __repr__(self) -> str:
        size = self.snapshot.schema.size_in_words(*self.snapshot.size)
        return f"<Dataset {self.name!r}: {size}>"

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        data_dir: str | os.PathLike[str] | None = None,
        *,
        kind: LabelKind | None = None,
        allow: str | Sequence[str] = (),
    ) -> "Dataset":
        """Read a public set by name, the generated `demo` or `payments`, or a .npz or .mat file.

        A public set is looked for under `data_dir` (by default `FEWHOP_DATA_DIR`), which is never
        written to, and is otherwise downloaded into the cache. `allow` names features, such as
        `x3`, that give the label away and are no leak.
        """
        if str(source).lower() == "payments":
            return replace(cls.from_graph(generate_payments()), name="payments")
        refuse_database(source)
        data_dir = data_dir or os.environ.get("FEWHOP_DATA_DIR")
        arrays = read_source(os.fspath(source), Path(data_dir).expanduser() if data_dir else None)
        return replace(
            dataset_of_arrays(Path(source).name, arrays, kind, allow),
            metric=None if kind == "regression" else published_metric(str(source)),
            settings={"known_labels": "training"},  # as published figures have it, in service too
        )

    @classmethod
    def from_tables(
        cls, edges: Any, nodes: Any = None, features: Any = None, **options: Any
    ) -> "Dataset":
        """Read tables, each a path or a pandas, Polars or Arrow frame, and join them by id.

        A table that is in parts is a list of those, a folder or a pattern such as `edges-*.csv`.
        `features` may also be a matrix. The options are the flags of `fewhop inspect`, such as
        `label="fraud"`, `split="signed_up"`, `ignore=["name", "email"]` and `edge_features="fee"`.
        """
        return dataset_of_tables(edges, nodes, features, Reading(parsed_options(options)))

    @classmethod
    def from_graph(
        cls, graph: str | os.PathLike[str] | Mapping[str, Any], task: str | None = None
    ) -> "Dataset":
        """Read linked tables, as a `graph.toml` describes them, or a mapping of the same shape.

        In a mapping, each `file` may be a data frame, and `database` and `from` work as they do
        in a file. The dataset has all the tasks, unless `task` names one.
        """
        return dataset_of_graph(graph, task, Reading())

    @classmethod
    def from_networkx(cls, graph: Any, **options: Any) -> "Dataset":
        """Read a NetworkX graph, with the options of `from_tables`.

        A node's id is `str(node)`, and its attributes are its columns. `edge_features="weight"`
        keeps that attribute of the edges.
        """
        edges, nodes, names = as_rows(graph, bool(parsed_options(options).edge_features))
        return replace(cls.from_tables(edges, nodes, **names | options), name="networkx")

    @classmethod
    def from_pyg(
        cls, data: Any, *, kind: LabelKind | None = None, allow: str | Sequence[str] = ()
    ) -> "Dataset":
        """Take `edge_index` and `y` from a PyG `Data`, and any `x`, `edge_attr` and split.

        A node's id is its number. A negative or NaN label means that it has none. `y` may have
        a column of 0 and 1 for each class. With `kind="regression"` it holds numbers, and only NaN
        is no label. A split is `train_mask` or `train_idx`, and so on. `allow` is as in `load`.
        """
        return dataset_of_arrays("pyg", read_pyg(data), kind, allow)


def dataset_of_arrays(
    name: str, arrays: Arrays, kind: LabelKind | None = None, allow: str | Sequence[str] = ()
) -> Dataset:
    """Check a graph that came as arrays, and make a dataset of it."""
    options = parsed_options({"kind": kind, "allow": allow})
    try:
        snapshot, warnings = arrays.snapshot(options.kind, listed_names(options.allow, ()))
    except ValueError as error:
        raise FewhopError(f"{name}: {error}.") from error
    refuse_leaks(snapshot)
    return Dataset(name=name, warnings=tuple(warnings), snapshot=snapshot)


def dataset_of_tables(edges: Any, nodes: Any, features: Any, reading: Reading) -> Dataset:
    """Do as `Dataset.from_tables` does, with a `reading` that may be meant for a live graph."""
    for given in (edges, nodes, features):
        for path in filter(is_path, given if isinstance(given, list | tuple) else [given]):
            refuse_database(path)
    graph = read_plain_graph(edges, nodes, features, reading)
    if not reading.merging:
        refuse_leaks(graph.snapshot)
    first_parts = (each[0] if isinstance(each, list) else each for each in (nodes, edges))
    return Dataset(
        name=next((Path(each).name for each in first_parts if is_path(each)), "tables"),
        warnings=tuple(reading.warnings),
        snapshot=graph.snapshot,
        periods=graph.periods,
        roles=tuple(reading.roles),
        edge_rows=graph.edge_rows,
    )


def dataset_of_graph(graph: GraphSource, task: str | None, reading: Reading) -> Dataset:
    """Do as `Dataset.from_graph` does, with a `reading` that may be meant for a live graph."""
    with naming_file(graph):
        spec = read_spec(graph)
        if reading.live:
            tasks = live_tasks(spec, task, reading.live.schema, reading)
            spec = in_live_order(spec, reading.live.schema)
        else:
            tasks = spec.chosen_tasks(task)
        return _read_tasks(spec, tasks, reading)


def dataset_of_each_task(graph: GraphSource) -> tuple[Dataset, ...]:
    """Read linked tables once, and return a dataset for each task, or one that has no task."""
    with naming_file(graph):
        spec = read_spec(graph)
        return _read_tasks(spec, list(spec.tasks), Reading()).each_task()


def labelled_graph(graph: GraphSource, task: str | None, reading: Reading) -> Snapshot:
    """Read linked tables for the examples of one task. Nothing is checked for leaks."""
    with naming_file(graph):
        spec = read_spec(graph)
        if len(tasks := spec.chosen_tasks(task)) > 1:
            raise FewhopError(
                f"tasks: there are several. Name one with {option('task')}: {listed(tasks)}."
            )
        return with_derived_labels(_read_snapshot(spec, tasks, reading), reading.warn)


def _read_snapshot(spec: GraphSpec, tasks: Sequence[str], reading: Reading) -> Snapshot:
    with with_database_rows(spec, tasks) as with_rows:
        return read_graph(with_rows, tasks, reading)


def _read_tasks(spec: GraphSpec, tasks: Sequence[str], reading: Reading) -> Dataset:
    snapshot = _read_snapshot(spec, tasks, reading)
    if reading.live:
        refuse_timeless_additions(snapshot.schema, spec, reading.live.schema)
    whole = Dataset(
        name=", ".join(snapshot.schema.tasks),
        warnings=tuple(reading.warnings),
        snapshot=snapshot,
        roles=tuple(reading.roles),
    )
    if reading.merging:
        return whole
    parts = [_of_task(whole, spec, name, reading) for name in snapshot.schema.tasks]
    return parts[0] if len(parts) == 1 else replace(whole, parts=tuple(parts))


def _of_task(whole: Dataset, spec: GraphSpec, name: str, reading: Reading) -> Dataset:
    """Return the dataset of one task, which has its examples and has been checked for leaks."""
    snapshot, warnings = whole.snapshot.for_task(name), list(whole.warnings)
    # An import's tables must have the times of the live graph's, and a refresh splits afresh.
    is_import = reading.live is not None
    if not is_import:
        never_changing = [name for name, table in spec.tables.items() if table.never_changes]
        refuse_timeless_links(snapshot.schema, never_changing)
    snapshot = with_derived_labels(snapshot, warnings.append)
    refuse_leaks(snapshot, as_split=not is_import)
    return replace(
        whole,
        name=name,
        warnings=tuple(warnings),
        snapshot=snapshot,
        metric=spec.tasks[name].metric,
        settings=spec.tasks[name].training_settings,
    )
