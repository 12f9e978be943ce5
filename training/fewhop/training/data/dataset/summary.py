"""What `fewhop inspect` shows of a dataset. Each model here is a part of its JSON."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.data import NO_ROW, Examples, TableData
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.tasks import KINDS
from fewhop.core.jit import Array
from fewhop.core.releases.report import optional
from fewhop.core.schema.columns import decimal
from fewhop.core.schema.graph import EDGES, NODES, SOURCE, TARGET
from fewhop.core.schema.label_query import LabelQuery
from fewhop.core.schema.labels import NO_LABEL, class_counts, code_numbers, members
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, format_duration, format_time
from fewhop.training.data.dataset.dataset import Dataset
from fewhop.training.data.dataset.graph_toml.spec import NO_TASK
from fewhop.training.data.queries.examples import split_problem
from fewhop.training.data.sources.reading import Role

LATEST_ROWS = 5
_PERIODS, _COMMONEST_ITEMS = 12, 8
_SAMPLE_EDGES, _RANDOM_PAIRS = 1_000_000, 100_000


class Span(BaseModel):
    """Some rows or labels, with the first and the last of their times if they have any."""

    rows: int
    first: str | None
    last: str | None


class TableSummary(Span):
    """One of linked tables."""

    only_named: int
    """How many ids links name that have never had a row."""
    versions: int
    """How many further versions its rows have had, beside the last of each."""
    removed: int
    late: int
    """How many rows and versions arrived after their own time."""
    lateness: str | None
    """The median time that those took."""
    id: str | None
    time: str | None
    features: int
    keep: str | None


class RelationSummary(BaseModel):
    """One column of links."""

    to: str
    links: int
    empty: int
    dangling: int
    """How many link to an id that has no row, in a table that has rows."""
    most: int
    """The most links to one row."""


class Period(Span):
    """The labels of one stretch of time."""

    label: float
    """The share of the task's `shown_class`, or else their mean, or their mean number of items."""


class Spread(BaseModel):
    """The range and the middle of some numbers."""

    min: int | float
    median: float
    mean: float
    max: int | float


class ItemsSummary(BaseModel):
    """The items that a ranking's examples want."""

    table: str
    wanted: int
    """How many different items they are."""
    to_an_example: Spread
    commonest: dict[str, int]
    """How many examples want each of the few that are wanted most."""


class TaskSummary(Span):
    """A task, whose `rows` are its labels."""

    table: str
    label: str
    metric: str
    classes: dict[str, int]
    values: dict[str, float] | None
    """The least, the median and the most of labels that are numbers."""
    known_after: str | None
    """The median time that it takes until a label is known."""
    splits: dict[str, Span]
    query: dict[str, Any] | None
    """The keys from which its labels are derived, if they are."""
    over_time: list[Period]
    shown_class: str | None
    """The positive class, or else the last of two or the commonest of more."""
    items: ItemsSummary | None = optional()


class GraphSummary(BaseModel):
    """The summary of a plain graph."""

    nodes: int
    edges: int
    repeated_edges: int | None
    """How many rows name a pair again, in either direction."""
    features: int
    """Each element of a vector and each member of a set counts."""
    edge_columns: list[str]
    classes: list[str]
    class_counts: dict[str, int]
    multilabel: bool
    values: Spread | None
    """The spread of labels that are numbers."""
    labelled: int
    splits: dict[str, int]
    metric: str
    isolated: int
    components: int
    largest_component: int
    degrees: Spread
    homophily: float | None
    """Among the edges between labelled nodes, this is the share whose ends have a class in common,
    or the correlation of their numbers."""
    homophily_by_chance: float | None
    columns: list[Role]
    warnings: list[str]
    node: dict[str, Any] | None


class TablesSummary(BaseModel):
    """The summary of linked tables. Its first fields are named as those of a plain graph are."""

    nodes: int
    """How many rows there are."""
    edges: int
    """How many links there are."""
    features: int
    classes: list[str]
    labelled: int
    """This and `classes` are of the first task."""
    tables: dict[str, TableSummary]
    relations: dict[str, RelationSummary]
    tasks: dict[str, TaskSummary]
    columns: list[Role]
    warnings: list[str]
    node: dict[str, Any] | None


def summarise_graph(dataset: Dataset, node: str | None = None) -> GraphSummary:
    """Summarise a plain graph, and show the node that has the id `node`."""
    snapshot, task = dataset.snapshot, _task(dataset)
    examples, features = snapshot.examples(), snapshot.schema.tables[NODES].features
    nodes, edges = snapshot.size
    sources, targets = map(snapshot.table(EDGES).links, (SOURCE, TARGET))
    degrees = np.bincount(sources, minlength=nodes) + np.bincount(targets, minlength=nodes)
    adjacency = csr_array((np.ones(edges, bool), (sources, targets)), (nodes, nodes))
    component_sizes = np.bincount(connected_components(adjacency, directed=False)[1])
    homophily, by_chance = _homophily(examples, sources, targets)
    numbers = code_numbers(examples.codes[examples.codes != NO_LABEL]) if task.values else None
    splits = {"train": 0, "valid": 0, "test": 0}
    return GraphSummary(
        nodes=nodes,
        edges=edges,
        repeated_edges=dataset.edge_rows and dataset.edge_rows - edges,
        features=features.features,
        edge_columns=list(features.edge_columns),
        classes=list(task.classes),
        class_counts=task.classes,
        multilabel=examples.task.kind == "multilabel",
        values=None if numbers is None else _spread(numbers, decimal),
        labelled=task.rows,
        splits=splits | {name: span.rows for name, span in task.splits.items()},
        metric=task.metric,
        isolated=int((degrees == 0).sum()),
        components=len(component_sizes),
        largest_component=component_sizes.max(),
        degrees=_spread(degrees, int),
        homophily=homophily,
        homophily_by_chance=by_chance,
        columns=list(dataset.roles),
        warnings=list(dataset.warnings),
        node=None if node is None else _node(snapshot, node),
    )


def summarise_tables(datasets: Sequence[Dataset], node: str | None, at: int) -> TablesSummary:
    """Summarise linked tables, of which there is a dataset for each task.

    The row that has the id `node` is shown as the first task would see it at the time `at`.
    """
    snapshot = datasets[0].snapshot
    warnings = list(dict.fromkeys(warning for each in datasets for warning in each.warnings))
    schema = snapshot.schema
    tables = {name: snapshot.table(name) for name in schema.tables}
    tasks = {name: _task(each) for each in datasets for name in each.snapshot.schema.tasks}
    first_task = next(iter(tasks.values()), None)
    if first_task is None:
        if node is not None:
            raise FewhopError(f"{option('node')} shows a row as a task sees it. {NO_TASK}")
        warnings.append(f"There is no task yet. {NO_TASK}")
    else:
        warnings += filter(None, (split_problem(each.snapshot) for each in datasets))
    rows, links = snapshot.size
    return TablesSummary(
        nodes=rows,
        edges=links,
        features=sum(table.features.features for table in schema.tables.values()),
        classes=list(first_task.classes) if first_task else [],
        labelled=first_task.rows if first_task else 0,
        tables={name: _table(table, snapshot.history(name)) for name, table in tables.items()},
        relations={
            link.name: _relation(tables[link.child], link.column, tables[link.parent])
            for link in schema.links
        },
        tasks=tasks,
        columns=list(datasets[0].roles),
        warnings=warnings,
        node=None if node is None else _row(snapshot, node, at),
    )


def _span(chosen: Array, times: Array | None) -> dict[str, Any]:
    """Return the fields of the `Span` of the rows in the mask `chosen`."""
    count = int(chosen.sum())
    if times is None or not count:
        return {"rows": count, "first": None, "last": None}
    first, last = int(times[chosen].min()), int(times[chosen].max())
    return {"rows": count, "first": format_time(first), "last": format_time(last)}


def _table(table: TableData, history: TableData) -> TableSummary:
    schema, ever_written = table.schema, len(np.unique(history.keys))
    removed = ever_written - int(table.present.sum())
    starts = np.maximum(history.times, history.since)
    is_late = (history.arrived > starts) & (starts != ALWAYS)
    waits = history.arrived[is_late] - starts[is_late]
    return TableSummary(
        **_span(table.present, table.times if schema.time else None),
        only_named=len(table) - ever_written if schema.id else 0,
        versions=len(history) - ever_written,
        removed=removed,
        late=len(waits),
        lateness=format_duration(int(np.median(waits))) if len(waits) else None,
        id=schema.id,
        time=schema.time,
        features=schema.features.features,
        keep=format_duration(schema.keep) if schema.keep else None,
    )


def _relation(child: TableData, column: str, parent: TableData) -> RelationSummary:
    links = child.links(column)[child.present]
    per_row = np.bincount(links[links != NO_ROW], minlength=len(parent))
    return RelationSummary(
        to=parent.schema.name,
        links=per_row.sum(),
        empty=(links == NO_ROW).sum(),
        dangling=per_row[~parent.present].sum() if parent.present.any() else 0,
        most=per_row.max(initial=0),
    )


def _task(dataset: Dataset) -> TaskSummary:
    examples = dataset.snapshot.examples()
    task, labelled = examples.task, examples.codes != NO_LABEL
    times = examples.seeds.times if task.timed else None
    values = known_after = None
    if task.kind == "regression" and labelled.any():
        numbers = code_numbers(examples.codes[labelled])
        ends = {"min": numbers.min(), "median": np.median(numbers), "max": numbers.max()}
        values = {name: decimal(value) for name, value in ends.items()}
    if times is not None and examples.known_at is not None and len(times):
        known_after = format_duration(int(np.median(examples.known_at - times)))
    splits = {
        split.name.lower(): Span(**_span(labelled & (examples.split == split), times))
        for split in (Split.TRAIN, Split.VALID, Split.TEST, Split.WRITTEN, Split.UNUSED)
    }
    classes, items = class_counts(examples.classes, examples.codes[labelled]), None
    if task.kind == "ranking" and classes:
        counts, classes = Counter(classes), {}
        items = ItemsSummary(
            table=dataset.snapshot.schema.item_table().name,
            wanted=len(counts),
            to_an_example=_spread(_item_counts(examples), int),
            commonest=dict(counts.most_common(_COMMONEST_ITEMS)),
        )
    positive = dataset.settings.get("positive_class")
    shown_class = positive if positive in classes else _telling_class(classes)
    return TaskSummary(
        **_span(labelled, times),
        table=task.table,
        label=task.label,
        metric=dataset.metric or _fitting_metric(examples, positive),
        classes=classes,
        values=values,
        known_after=known_after,
        splits={name: span for name, span in splits.items() if span.rows},
        query=_query_keys(task.query) if task.query else None,
        over_time=[] if times is None else list(_periods(examples, times, shown_class)),
        shown_class=shown_class,
        items=items,
    )


def _item_counts(examples: Examples) -> Array:
    """Return how many items each example of a ranking wants."""
    return np.asarray(np.array(list(map(len, examples.classes)), int)[examples.codes])


def _telling_class(counts: Mapping[str, int]) -> str | None:
    """Return the last of two classes, such as 1 or true, or else the commonest."""
    return max(counts) if len(counts) == 2 else max(counts, key=counts.__getitem__, default=None)


def _query_keys(query: LabelQuery) -> dict[str, Any]:
    lengths = {"horizon": query.horizon, "active": query.active, "every": query.every}
    wanted = {"rank": query.rank, "only_new": query.only_new}
    return {
        "events": [".".join(path) for path in query.events],
        "where": query.where,
        **(wanted if query.rank else {"target": query.target}),
        **{name: format_duration(each) if each else None for name, each in lengths.items()},
    }


def _periods(examples: Examples, times: Array, shown_class: str | None) -> Iterator[Period]:
    """Divide the examples, whose `times` ascend, into a few stretches with as many times each."""
    moments = np.unique(times)
    starts = times.searchsorted(moments[:: max(-(-len(moments) // _PERIODS), 1)]).tolist()
    values = code_numbers(examples.codes)
    if examples.task.kind == "ranking":
        values = _item_counts(examples)
    elif shown_class is not None:
        values = np.array([shown_class in members(each) for each in examples.classes])[
            examples.codes
        ]
    for start, end in pairwise([*starts, len(times)]):
        yield Period(
            rows=end - start,
            first=format_time(int(times[start])),
            last=format_time(int(times[end - 1])),
            label=values[start:end].mean(dtype=float),
        )


def _fitting_metric(examples: Examples, positive: str | None) -> str:
    """Return the metric that training would choose."""
    training = np.isin(examples.split, (Split.TRAIN, Split.WRITTEN))
    counts = class_counts(examples.classes, examples.codes[training])
    return KINDS[examples.task.kind].default_metric(
        counts, positive if positive in counts else None
    )


def _spread(values: Array, as_python: Callable[[Any], float]) -> Spread:
    return Spread(
        min=as_python(values.min()),
        median=float(np.median(values)),
        mean=values.mean(dtype=float),
        max=as_python(values.max()),
    )


def _homophily(
    examples: Examples, sources: Array, targets: Array
) -> tuple[float | None, float | None]:
    """Return how alike the labels at the two ends of an edge are, and how alike by chance."""
    ends = np.stack([examples.codes[sources], examples.codes[targets]])
    ends = ends[:, (ends != NO_LABEL).all(0)]
    if not ends.size:
        return None, None
    ends = ends[:, :: ends.shape[1] // _SAMPLE_EDGES + 1]
    if examples.task.kind == "regression":
        values = code_numbers(ends).astype(float)
        values -= values.mean()
        return (values.prod(0).mean() / values.var(), 0.0) if values.any() else (None, None)
    classes = [frozenset(members(label)) for label in examples.classes]

    def share_alike(pairs: Array) -> float:
        """Return the share of the pairs of codes whose two labels have a class in common."""
        keys = pairs[0].astype(np.int64) * len(classes) + pairs[1]
        distinct, counts = np.unique(keys, return_counts=True)
        codes = (divmod(key, len(classes)) for key in distinct.tolist())
        is_alike = [not classes[first].isdisjoint(classes[second]) for first, second in codes]
        return float(counts[is_alike].sum() / len(keys))

    random_pairs = np.random.default_rng(0).choice(np.sort(ends, None), (2, _RANDOM_PAIRS))
    return share_alike(ends), share_alike(random_pairs)


def _node(snapshot: Snapshot, given_id: str) -> dict[str, Any]:
    view = view_of(snapshot)
    node_id = view.stored_id(given_id)
    if (position := view.node(node_id)) is None:
        (example,) = snapshot.table(NODES).ids(np.array([0]))
        raise FewhopError(
            f"{option('node')}: there is no node {quoted(node_id)}. Ids look like "
            f"{quoted(example)}."
        )
    stored = asdict(view.describe(node_id, page=slice(0, snapshot.size[0])))
    split = Split(snapshot.examples().split[position])
    return {
        "id": node_id,
        "label": stored["label"],
        "split": None if split == Split.UNUSED else split.name.lower(),
        "neighbors": sorted(stored["neighbors"]),
        "features": stored["features"],
    }


def _row(snapshot: Snapshot, given_id: str, at: int) -> dict[str, Any]:
    view = view_of(snapshot)
    row_id = view.stored_id(given_id)
    if view.node(row_id, at=at) is None:
        examples = listed(map(quoted, view.sample(3, np.random.default_rng(0))))
        raise FewhopError(
            f"{option('node')}: {snapshot.schema.task().table} has no row {quoted(row_id)}. Its "
            f"ids look like {examples}."
        )
    row = asdict(view.describe(row_id, page=slice(0, LATEST_ROWS), at=at))
    del row["next_offset"], row["graph_version"]
    return row
