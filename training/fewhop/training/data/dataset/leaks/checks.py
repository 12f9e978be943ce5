"""Runs the checks for leaks, and words the refusal. It names every leak, each with its way out."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.names import is_among
from fewhop.training.data.dataset.leaks.columns import telling_columns
from fewhop.training.data.dataset.leaks.dates import recorded_later
from fewhop.training.data.dataset.leaks.items import foretelling_links
from fewhop.training.data.dataset.leaks.leak import Leak
from fewhop.training.data.dataset.leaks.order import later_tables, training_after_test
from fewhop.training.data.dataset.leaks.reach import Reader
from fewhop.training.data.dataset.leaks.sample import draw_sample

_MOST_NAMED = 10


def refuse_leaks(
    snapshot: Snapshot, *, as_split: bool = True, only: Collection[str] | None = None
) -> None:
    """Raise if a graph that was just read has a leak that its `allow` does not name.

    `as_split` says that it will be trained on with the split that it has, which a refresh does not.
    `only` names the tables, and the columns as `table.column`, to which the check is confined.
    """
    schema = snapshot.schema
    _check_allowed(schema)
    leaks = _not_allowed(schema, _find_leaks(snapshot, as_split))
    if only is not None:
        leaks = [
            each for each in leaks if each.owner in only or f"{each.owner}.{each.column}" in only
        ]
    if leaks:
        wording = _of_plain_graph if schema.plain else _of_linked_tables
        raise FewhopError(_joined([wording(schema, leak) for leak in leaks]))


def refuse_timeless_links(schema: GraphSchema, never_changing: Collection[str]) -> None:
    """Raise if a table has links and no time, unless it is one of the `never_changing`."""
    if not schema.timed:
        return
    timeless = [
        f"tables.{name}"
        for name, table in schema.tables.items()
        if table.links and not table.has_times and name not in never_changing
    ]
    if timeless:
        raise FewhopError(
            f"{listed(timeless, len(timeless))}: it has links and no time, so every example would "
            "see all of its rows, even those from later. Name the column that says when each row "
            "was known, with time. If its rows and links never change, write time = false."
        )


def leaks_of_live_graph(live: Snapshot, allow: Sequence[str]) -> str | None:
    """Say what leaks a graph has that changes have been written to, or return None.

    `allow` has columns beside those that its files allowed, each as TABLE.COLUMN in linked tables.
    """
    schema = live.schema

    def name(leak: Leak) -> str:
        return leak.column if schema.plain else f"{leak.owner}.{leak.column}"

    leaks = _not_allowed(schema, _find_leaks(live, as_split=False))
    findings = [
        f"{'' if schema.plain else f'{leak.owner}: '}{leak.problem} If it is known in time, add "
        f"{option('allow', name(leak))}."
        for leak in leaks
        if not is_among(name(leak), tuple(allow))
    ]
    if not findings:
        return None
    cause = "An upsert may have written the outcome into a node"
    if not schema.plain:
        cause = "A correction, or an upsert that kept no history, may have rewritten the past"
    return (
        f"The live graph has a leak, so nothing was trained. {_joined(findings)}\n{cause}. Write "
        "the earlier values back, or export the graph and train a new folder without the column."
    )


def _find_leaks(snapshot: Snapshot, as_split: bool) -> Iterator[Leak]:
    examples = snapshot.examples()
    sample, timed = draw_sample(examples), examples.task.timed
    reader = Reader(snapshot, examples, sample.indices)
    reaches = list(reader.reaches())
    if timed and as_split:
        histories = dict.fromkeys(reach.history for reach in reaches)
        yield from later_tables(snapshot.schema, histories, examples)
        yield from training_after_test(examples)
    yield from telling_columns(reader, reaches, sample.cohorts, timed=timed)
    if examples.task.kind == "ranking":
        yield from foretelling_links(snapshot, reader, reaches[0], examples.rows[sample.indices])
    if timed:
        yield from recorded_later(reader, reaches, examples)


def _not_allowed(schema: GraphSchema, leaks: Iterable[Leak]) -> list[Leak]:
    """Return the first leak of each column that is not allowed."""
    first: dict[tuple[str, str], Leak] = {}
    for leak in leaks:
        if not is_among(leak.column, schema.writable[leak.owner].allowed):
            first.setdefault((leak.owner, leak.column), leak)
    return list(first.values())


def _check_allowed(schema: GraphSchema) -> None:
    """Refuse a name in `allow` that is no column, since whoever wrote it meant another."""
    for name, table in schema.writable.items():
        split = schema.tasks[name].split if name in schema.tasks else None
        columns = (*table.given_names(), *filter(None, [split]))
        for column in table.allowed:
            if not is_among(column, columns):
                place = option("allow") if schema.plain else f"{_section(schema, name)}.allow"
                raise FewhopError(
                    f"{place}: there is no column {quoted(column)}. Name each column that you have "
                    "checked, as its refusal does."
                )


def _section(schema: GraphSchema, name: str) -> str:
    return f"{'tasks' if name in schema.tasks else 'tables'}.{name}"


def _of_linked_tables(schema: GraphSchema, leak: Leak) -> str:
    section, names = _section(schema, leak.owner), f"[{quoted(leak.column)}]"
    remedy = f"Leave it out with ignore = {names}"
    if schema.task().timed:
        remedy += ", or give the table's history with updated"
    return (
        f"{section}: {leak.problem} {leak.remedy or remedy}. If you have checked that this is no "
        f"leak, write allow = {names} under [{section}]."
    )


def _of_plain_graph(_: GraphSchema, leak: Leak) -> str:
    return (
        f"{leak.problem} If a new node will not have it, take it out of the features, or out of a "
        f"table with {option('ignore', leak.column)}. If you have checked that this is no leak, "
        f"add {option('allow', leak.column)}."
    )


def _joined(findings: list[str]) -> str:
    rest = len(findings) - _MOST_NAMED
    return "\n".join(findings[:_MOST_NAMED] + [f"There are {rest:,} more."] * (rest > 0))
