"""The release that is served: its models, and what they read and give."""

from dataclasses import dataclass
from typing import Literal

from fastapi import FastAPI

from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.releases.report import ModelReport
from fewhop.core.schema.columns import FeatureSchema, Field, Kind
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import SECOND
from fewhop.core.schema.vocabulary import is_alias
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.http.direct import errors


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    categories: tuple[str, ...]
    """Of a category, or the members of a set."""
    length: int | None
    """Of a vector."""


@dataclass(frozen=True)
class Table:
    name: str
    id: str | None
    """The column of its ids. A table with none is a log, whose rows are only added."""
    time: str | None
    """The column of its times."""
    links: dict[str, str]
    """For each column of links, the table whose ids it holds."""
    columns: list[Feature]
    keep_seconds: float | None


@dataclass(frozen=True)
class Task:
    """A change sends labels under its `name`, in rows with the columns `id` to `known`."""

    name: str
    table: str
    """Whose rows are asked about."""
    id: str
    time: str | None
    label: str
    known: str | None
    known_after_seconds: float | None
    in_table: bool
    """Whether a row of `table` may carry its own label too."""


@dataclass(frozen=True)
class Models:
    release: int
    default_model: str
    models: dict[str, ModelReport]
    kind: Literal["classification", "regression"]
    classes: tuple[str, ...]
    knots: tuple[float, ...]
    """Of a regression: values from the least training label to the greatest."""
    multilabel: bool
    positive_class: str | None
    metric: str
    schema: list[Feature]
    """Of a node, or of a row of the task's table."""
    edge_columns: tuple[str, ...]
    runtime: str
    device: str
    tables: list[Table] | None
    """Of linked tables, as the live graph has them."""
    task: Task | None


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    @app.get("/v1/models", responses=errors())
    async def models() -> Models:
        """The release, its models with their scores, and what they read and give."""
        scorer, report = dispatcher.served.scorer, dispatcher.served.report
        manifest, runtime = scorer.manifest, scorer.models[scorer.default].runtime
        linked = tables.schema if (tables := dispatcher.replica.view.tables) else None
        return Models(
            release=manifest.release,
            default_model=scorer.default,
            models={name: report.models[name] for name in scorer.models},
            kind="regression" if manifest.regression else "classification",
            classes=manifest.classes,
            knots=manifest.regression.knots if manifest.regression else (),
            multilabel=manifest.multilabel,
            positive_class=manifest.positive_class,
            metric=report.metric,
            schema=_features(
                linked.tables[linked.entity_table].features if linked else scorer.schema
            ),
            edge_columns=scorer.schema.edge_columns,
            runtime=runtime.name,
            device=runtime.device,
            tables=list(map(_table, linked.tables[:-1])) if linked else None,
            task=_task(linked) if linked else None,
        )


def _features(schema: FeatureSchema) -> list[Feature]:
    return list(map(_feature, schema.fields.values()))


def _feature(field: Field) -> Feature:
    kind = field.first.kind
    categories = tuple(name for name in field.choices if not is_alias(name))
    return Feature(field.name, kind, categories, len(field.members) if kind == "vector" else None)


def _table(table: TableSchema) -> Table:
    columns, keep = _features(table.features), _seconds(table.keep)
    return Table(table.name, table.id, table.time, table.links, columns, keep)


def _task(schema: StoredSchema) -> Task:
    labels, task = schema.tables[-1], schema.task
    ((link, table),) = labels.links.items()
    wait = _seconds(task.known_after)
    return Task(labels.name, table, link, labels.time, task.label, task.known, wait, task.in_table)


def _seconds(length: int | None) -> float | None:
    return None if length is None else length / SECOND
