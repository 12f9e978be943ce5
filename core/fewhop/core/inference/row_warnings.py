"""Why an answer on linked tables may rest on less than its caller believes."""

from collections.abc import Iterator

from fewhop.core.errors import quoted
from fewhop.core.graph.temporal.segments import TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.times import ALWAYS, NEVER, format_duration, format_time, now


def about_time(tables: Tables, at: int, unit: int) -> Iterator[str]:
    """`unit` is the length of time by which the model measures ages."""
    newest = tables.newest_by(max(at, now()))
    if tables.schema.timed and newest != ALWAYS and at - newest > unit:
        yield (
            f"The newest stored row is {format_duration(at - newest)} older than at, so "
            "every row's past looks quiet. Send the later rows, or set at."
        )
    if (forgotten := tables.schema.forgotten) is not None and at < forgotten:
        yield (
            f"A compaction has dropped the rows that were past their keep by "
            f"{format_time(forgotten)}. Some of them may still have counted at this earlier time."
        )


def about_assumed(stored: Tables, assumed: Tables, at: int) -> Iterator[str]:
    """`assumed` is `stored` under a request's own change."""
    for segment in assumed.segments[: -len(stored.segments)]:
        for time, table in segment.content.rows[:-1, [TIME, TABLE]].tolist():
            if table >= 0 and at < time < NEVER:
                name = assumed.schema.tables[table].name
                yield f"A row of {name} under assume is known only after at, so it was not used."
                break
    for before, after in zip(stored.schema.tables, assumed.schema.tables, strict=True):
        if after.features is not before.features:
            for column in after.features.fields:
                if column not in before.features.fields:
                    yield (
                        f"This release has no column {quoted(column)} in {after.name}, so it was "
                        "not used."
                    )
            for column, value in _added(before.features, after.features):
                yield (
                    f"This release has no {quoted(value)} in the column {quoted(column)} of "
                    f"{after.name}, so it was not used."
                )


def _added(before: FeatureSchema, after: FeatureSchema) -> Iterator[tuple[str, str]]:
    """The categories and the members of sets that only `after` has."""
    for name, field in before.fields.items():
        grown = after.fields[name]
        if grown.first is not field.first:
            new = range(len(field.first.categories), len(grown.first.categories))
            yield from ((name, grown.first.categories[code]) for code in new)
        yield from ((name, member) for member in grown.members[len(field.members) :])
