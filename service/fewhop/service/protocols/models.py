"""The releases that are served: their tasks and models, and what they read and give."""

from dataclasses import dataclass
from typing import Literal

from fastapi import FastAPI

from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import ServedTask, ServedTasks
from fewhop.core.releases.report import ModelReport
from fewhop.core.schema.columns import FeatureSchema, Field, Kind
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import SECOND
from fewhop.core.schema.vocabulary import is_alias
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.http.direct import errors
from fewhop.service.http.query import TaskName


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    categories: tuple[str, ...]
    """The values of a category, or the members of a set."""
    length: int | None
    """The length of a vector."""


@dataclass(frozen=True)
class Table:
    name: str
    id: str | None
    """The column of its ids. A table with none is a log, whose rows are added and removed whole."""
    id_parts: tuple[str, ...]
    """The columns of a key that has several. A row may be sent with these in place of `id`."""
    time: str | None
    """The column of its times."""
    clock: str | None
    """The column of the time of day, for a row whose `time` has only the date."""
    time_from: str | None
    """The link whose row gives its time to a row that is sent with none."""
    updated: str | None
    """The column that may say from when a row's values hold."""
    arrived: str | None
    """The column that may say when a row of a backfill arrived."""
    links: dict[str, str]
    """For each column of links, the table whose ids it holds."""
    columns: list[Feature]
    keep_seconds: float | None


@dataclass(frozen=True)
class Task:
    """A change sends labels under its `name`, in rows with the columns `id` to `known`."""

    name: str
    table: str
    """The table whose rows are asked about."""
    id: str
    time: str | None
    clock: str | None
    label: str
    known: str | None
    known_after_seconds: float | None
    in_table: bool
    """Whether a row of `table` may carry its own label too."""
    derived: bool
    """Whether its labels follow from the tables by a query, so that no change can send any."""


@dataclass(frozen=True)
class EventLink:
    """One step from an event towards the row that it belongs to."""

    table: str
    column: str


@dataclass(frozen=True)
class RankingTask:
    """What a ranking lists, and by which events it is judged."""

    items: str
    """The table whose rows are listed."""
    column: str
    """The column in which an event names an item."""
    events: list[EventLink]
    """The links that lead from an event to the row that is asked about."""
    horizon_seconds: float
    only_new: bool
    """Whether it leaves out the items that a row has had before."""
    candidates: int
    """How many items are scored for a row, unless a request needs more or brings its own."""


@dataclass(frozen=True)
class Models:
    release: int
    default_model: str
    models: dict[str, ModelReport]
    kind: Literal["classification", "regression", "ranking"]
    classes: tuple[str, ...]
    knots: tuple[float, ...]
    """For a regression, values from the least training label to the greatest."""
    multilabel: bool
    positive_class: str | None
    metric: str
    schema: list[Feature]
    """The columns of a node, or of a row of the task's table."""
    edge_columns: tuple[str, ...]
    runtime: str
    device: str
    tables: list[Table] | None
    """The linked tables, as the live graph has them."""
    task: Task | None
    ranking: RankingTask | None


@dataclass(frozen=True)
class ModelsByTask:
    """What `/v1/models` gives where there are several tasks, and none is named or the default."""

    tasks: dict[str, Models]


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    """Add the routes /v1/models and /v1/tasks."""
    releases = dispatcher.releases

    @app.get("/v1/models", responses=errors())
    async def models(task: TaskName = None) -> Models | ModelsByTask:
        """A task's release, its models with their scores, and what they read and give."""
        view = dispatcher.replica.view
        if task is not None or releases.implied is not None:
            return _models(releases.get(task), view)
        served = [each for each in releases.loaded.values() if each.task in view.schema.tasks]
        return ModelsByTask({each.task: _models(each, view) for each in served})

    @app.get("/v1/tasks", responses=errors())
    async def tasks() -> ServedTasks:
        """The tasks that have a release, and which release of each is being served."""
        in_graph, found = dispatcher.replica.view.schema.tasks, []
        for name in releases.names:
            served = releases.loaded.get(name)
            found.append(
                ServedTask(
                    name=name,
                    table=in_graph[name].table if name in in_graph else None,
                    release=served.number if served else None,
                    default=name == releases.implied,
                    problem=releases.problems.get(name),
                )
            )
        return ServedTasks(found)


def _models(served: LoadedRelease, view: GraphView) -> Models:
    scorer, report = served.scorer, served.report
    manifest, runtime = scorer.manifest, scorer.models[scorer.default].runtime
    graph = scorer.view_of(view).schema
    if graph.plain:
        features, tables, task = scorer.schema, None, None
    else:
        features = graph.entity_table().features
        tables, task = list(map(_table, graph.tables.values())), _task(graph)
    finder = manifest.ranking
    return Models(
        release=manifest.release,
        default_model=scorer.default,
        models={name: report.models[name] for name in scorer.models},
        kind="ranking" if finder else "classification" if manifest.classes else "regression",
        classes=manifest.classes,
        knots=served.decision.knots,
        multilabel=manifest.multilabel,
        positive_class=manifest.positive_class,
        metric=report.metric,
        schema=_features(features),
        edge_columns=scorer.schema.edge_columns,
        runtime=runtime.name,
        device=runtime.device,
        tables=tables,
        task=task,
        ranking=_ranking(graph, finder) if finder else None,
    )


def _features(schema: FeatureSchema) -> list[Feature]:
    return list(map(_feature, schema.fields.values()))


def _feature(field: Field) -> Feature:
    kind = field.first.kind
    categories = tuple(name for name in field.choices if not is_alias(name))
    return Feature(field.name, kind, categories, len(field.members) if kind == "vector" else None)


def _table(table: TableSchema) -> Table:
    return Table(
        name=table.name,
        id=table.id,
        id_parts=table.id_parts,
        time=table.time,
        clock=table.clock,
        time_from=table.time_from,
        updated=table.updated,
        arrived=table.arrived,
        links=table.links,
        columns=_features(table.features),
        keep_seconds=_seconds(table.keep),
    )


def _task(schema: GraphSchema) -> Task:
    task = schema.task()
    return Task(
        name=task.name,
        table=task.table,
        id=schema.label_link().column,
        time=task.time,
        clock=task.label_rows.clock,
        label=task.label,
        known=task.known,
        known_after_seconds=_seconds(task.known_after),
        in_table=task.in_table,
        derived=task.query is not None,
    )


def _ranking(schema: GraphSchema, finder: CandidateFinder) -> RankingTask:
    query = schema.task().query
    assert query is not None
    assert query.rank is not None
    return RankingTask(
        items=finder.items,
        column=query.rank,
        events=[EventLink(link.child, link.column) for link in schema.links_along(query.events[0])],
        horizon_seconds=finder.horizon / SECOND,
        only_new=finder.only_new,
        candidates=finder.most,
    )


def _seconds(length: int | None) -> float | None:
    return None if length is None else length / SECOND
