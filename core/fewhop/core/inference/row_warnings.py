"""Why an answer on linked tables may rest on less than its caller believes."""

from collections.abc import Iterator

from fewhop.core.errors import listed, quoted
from fewhop.core.graph.layouts import Row, TableView
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, format_duration, format_time, now


def about_time(view: TableView, at: int, unit: int | None) -> Iterator[str]:
    """Warn if the rows end long before `at`, or if some that counted then have been dropped.

    `unit` is the length of time by which the model measures ages, if it does.
    """
    newest = view.newest_by(max(at, now()))
    if unit and at - newest > unit and newest != ALWAYS and view.schema.task().timed:
        yield (
            f"The newest stored row is {format_duration(at - newest)} older than at, so "
            "every row's past looks quiet. Send the later rows, or set at."
        )
    if view.forgotten is not None and at < view.forgotten:
        yield (
            f"A compaction has dropped the rows that were past their keep by "
            f"{format_time(view.forgotten)}. Some of them may still have counted at this earlier "
            "time."
        )


def about_assumed(stored: TableView, assumed: TableView, unread: list[Row]) -> Iterator[str]:
    """Warn of what no model reads in a request's own change, which made `assumed` of `stored`.

    `unread` has those of its rows that hold only after the request's time.
    """
    if unread:
        name = unread[0].table.name
        yield (f"A row of {name} under assume is known only after at, so it was not used.")
    if assumed.schema is stored.schema:
        return
    for name, before in stored.schema.writable.items():
        after = assumed.schema.writable[name]
        for column in after.features.fields:
            if column not in before.features.fields:
                yield f"This release has no column {quoted(column)} in {name}, so it was not used."
        for column, value in _added_values(before.features, after.features):
            yield (
                f"This release has no {quoted(value)} in the column {quoted(column)} of "
                f"{name}, so it was not used."
            )


def about_early(table: TableSchema, ids: list[str]) -> str:
    """Return the warning for ids that were asked about as of a time before their own rows."""
    names = listed(dict.fromkeys(map(quoted, ids)), 3)
    return (
        f"By that time, {table.name} had no row for {names}. "
        "Such an id is scored by the rows that link to it."
    )


def _added_values(before: FeatureSchema, after: FeatureSchema) -> Iterator[tuple[str, str]]:
    """Yield each category and each member of a set that only `after` has, after its column."""
    for name, field in before.fields.items():
        grown = after.fields[name]
        for code in range(len(field.first.categories), len(grown.first.categories)):
            yield name, grown.first.categories[code]
        for member in grown.members[len(field.members) :]:
            yield name, member
