"""Makes a task of a section that says what to predict, in place of giving labels."""

from collections.abc import Mapping

from fewhop.core.errors import FewhopError
from fewhop.core.schema.label_query import LabelQuery
from fewhop.core.schema.task import Task
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.training.data.dataset.graph_toml.links import LinkedTable
from fewhop.training.data.dataset.graph_toml.spec import TaskSection
from fewhop.training.data.queries.examples import newest_of
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.queries.plan import find_item_link, find_path, plan_query
from fewhop.training.data.sources.reading import Reading


def task_of_query(
    name: str, given: TaskSection, tables: Mapping[str, LinkedTable], reading: Reading
) -> Task:
    """Check a task's query against the tables that were read, and settle its kind and its times."""
    assert given.horizon is not None
    schemas = {name: table.schema for name, table in tables.items()}
    if reading.live and reading.merging:  # The files need not have each table, or each column.
        for live in reading.live.schema.tables.values():
            own = schemas.get(live.name, live)
            new = [
                c for c in own.features.columns if (c.group or c.name) not in live.features.fields
            ]
            grown = {"links": live.links | own.links, "features": live.features.with_columns(new)}
            schemas[live.name] = live.model_copy(update=grown)
    try:
        paths = tuple(dict.fromkeys(find_path(schemas, each, given.table) for each in given.events))
        query = LabelQuery(
            events=paths,
            where=given.where,
            target=given.target,
            rank=None if given.rank is None else find_item_link(schemas, given.rank, paths),
            only_new=given.only_new,
            horizon=given.horizon,
            active=given.active,
            every=given.every or given.horizon,
            valid_from=given.valid_from,
            test_from=given.test_from,
            origin=_origin(name, given, tables, reading),
        )
        with Sandbox() as sandbox:
            plan = plan_query(sandbox, schemas, query)
        if plan.gives_text and given.kind == "regression":
            raise FewhopError("kind: the target is a text. Cast it to a number, or remove kind.")
    except FewhopError as error:
        raise FewhopError(f"tasks.{name}.{error}", error.code) from error
    return Task.of_query(name, table=given.table, kind=given.kind or plan.kind, query=query)


def _origin(
    name: str, given: TaskSection, tables: Mapping[str, LinkedTable], reading: Reading
) -> int:
    """Return `test_from`, or else the last time whose window is over by the newest row.

    A live graph's task keeps its own, since releases know the examples that they learnt by time.
    """
    assert given.horizon is not None
    stored = reading.live.schema.tasks.get(name) if reading.live else None
    if stored and stored.query:
        return stored.query.origin
    if given.test_from is not None:
        return given.test_from
    newest = reading.live.newest if reading.live and reading.merging else ALWAYS
    for table in tables.values():
        times, until = table.timing.times, table.timing.until
        if times is not None:
            newest = max(newest, newest_of(times if until is None else times[until == NEVER]))
    return 0 if newest == ALWAYS else newest - given.horizon
