"""Refuses linked tables that cannot be those of the live graph, whatever rows they have."""

from difflib import get_close_matches

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Task
from fewhop.training.data.dataset.graph_toml.spec import exact_duration

_LABELS_IN_WORDS = {
    "regression": "a number",
    "classification": "one class",
    "multilabel": "several classes",
    "ranking": "a ranking",
}
_REMEDY = "Make them agree, or train into a new folder."
_ALIKE = 0.8
"""Two names with this much in common, as difflib measures it, may be one that was misspelt."""


def check_fits(live: GraphSchema, data: GraphSchema, *, replacing: bool) -> None:
    """Refuse data in which a table, a column or a task of the live graph is something else."""
    ours, theirs = [*live.tables, *live.tasks], [*data.tables, *data.tasks]
    if replacing and not set(ours) <= set(theirs):
        raise FewhopError(
            f"The live graph has {listed(ours)}, but the data has {listed(theirs)}. {_REMEDY}"
        )
    for name, table in data.tables.items():
        stored = live.tables.get(name)
        if stored is None or (is_only_named(table) and stored.id and not replacing):
            continue
        _check_columns(stored, table)
        optional = table.links.keys() - stored.links.keys()
        if not replacing:  # Older files lack the links that were added.
            optional |= set(stored.added) - table.links.keys()
        _check_same(f"tables.{name}", _of_table(stored, optional), _of_table(table, optional))
    for name, task in data.tasks.items():
        if name in live.tasks:
            _check_same(f"tasks.{name}", _of_task(live.tasks[name]), _of_task(task))
        elif task.in_table and task.table in live.tables:
            _check_is_no_input(task, live.tables[task.table])


def is_only_named(table: TableSchema) -> bool:
    """Say whether a table has nothing but ids, as one does that is there for links to name."""
    return not (table.time or table.links or table.features.columns)


def refuse_misspelt_tables(live: GraphSchema, data: GraphSchema) -> None:
    """Refuse a new table that is like one which the data lacks, by its name or by its shape."""
    if live.plain or data.plain:
        return
    absent = {name: table for name, table in live.tables.items() if name not in data.tables}
    for name, table in data.tables.items():
        if name in live.tables:
            continue
        alike = get_close_matches(name.casefold(), absent, cutoff=_ALIKE)
        if not is_only_named(table):
            shape = _of_table(table, set()), table.features.fields.keys()
            alike += [
                other
                for other, each in absent.items()
                if shape == (_of_table(each, set()), each.features.fields.keys())
            ]
        if alike:
            raise FewhopError(
                f"tables.{name}: the live graph has no such table, but has {quoted(alike[0])}. "
                f"Check the spelling. If it is meant to be a new table, add {option('extend')}."
            )


def _check_columns(live: TableSchema, data: TableSchema) -> None:
    """Refuse a column in another role or of another kind, which a release would misread."""
    roles = {live.clock: "time", live.updated: "updated", live.arrived: "arrived"}
    roles |= dict.fromkeys(live.links, "links")
    for name, field in data.features.fields.items():
        if name in roles:
            raise FewhopError(
                f"tables.{data.name}: the live graph has {quoted(name)} under {roles[name]}. Name "
                "it so here too."
            )
        kind = live.features.fields.get(name, field).first.kind
        if kind != field.first.kind:
            raise FewhopError(
                f"tables.{data.name}: the live graph has {quoted(name)} as a {kind}. Take it out "
                "of categories and text, or train into a new folder."
            )
    for column in data.links:
        if column in live.features.fields:
            raise FewhopError(
                f"tables.{data.name}.links.{column}: the live graph has that column as a feature, "
                "which releases read. Give the link a copy of the column under another name, or "
                "train into a new folder."
            )


def _check_is_no_input(task: Task, table: TableSchema) -> None:
    for key, column in (("label", task.label), ("known", task.known)):
        if column in table.features.fields:
            raise FewhopError(
                f"tasks.{task.name}.{key}: the live graph has {quoted(column)} as a feature of "
                f"{table.name}, so models would read the answer. Train into a new folder."
            )


def _check_same(place: str, live: dict[str, str | None], data: dict[str, str | None]) -> None:
    for key in live | data:
        if live.get(key) != data.get(key):
            raise FewhopError(
                f"{place}.{key}: the live graph has {live.get(key) or 'none'}, but the data has "
                f"{data.get(key) or 'none'}. {_REMEDY}"
            )


def _of_table(table: TableSchema, optional: set[str]) -> dict[str, str | None]:
    """Describe a table in words, by the keys of graph.toml, without its `optional` links."""
    links = (f"{each} to {parent}" for each, parent in table.links.items() if each not in optional)
    return {"id": table.id, "time": table.time, "links": ", ".join(links)}


def _of_task(task: Task) -> dict[str, str | None]:
    """Describe what a task predicts in words, by the keys of graph.toml."""
    if query := task.query:
        return {
            "rank": query.rank,
            "target": query.target,
            "table": task.table,
            "events": ", ".join(map(".".join, query.events)),
            "where": query.where,
            "only_new": "true" if query.only_new else "false",
            "horizon": exact_duration(query.horizon),
            "active": exact_duration(query.active) if query.active else None,
            "every": exact_duration(query.every),
            "kind": _LABELS_IN_WORDS[task.kind],
        }
    return {
        "rank": None,
        "target": None,
        "id": _of_table(task.label_rows, set())["links"],
        "time": task.time,
        "label": task.label,
        "kind": _LABELS_IN_WORDS[task.kind],
        "known": task.known,
    }
