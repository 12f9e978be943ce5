"""What a user can do with the rows that followers have set aside. A follower may be running."""

from collections.abc import Collection, Iterator

from fewhop.core.errors import FewhopError, listed
from fewhop.core.graph.layouts import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.replica.replay import Moment
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.writes import write_made
from fewhop.core.schema.change import Change
from fewhop.core.schema.feeds import Feed, SetAside
from fewhop.follow.changes import ChangeMaker
from fewhop.follow.columns import AllColumns
from fewhop.follow.follower import most_events
from fewhop.follow.source import BATCH_EVENTS
from fewhop.follow.writes import Write


def rows_set_aside(view: GraphView) -> Iterator[tuple[str, SetAside]]:
    """Yield each row that is set aside, after the name of its source."""
    for source, feed in sorted(view.as_layout(TableView).feeds.items()):
        yield from ((source, row) for row in sorted(feed.set_aside, key=lambda row: row.number))


def chosen_rows(view: GraphView, numbers: Collection[int]) -> list[tuple[str, SetAside]]:
    """Return the rows that have these numbers, or all if none is given."""
    found = [each for each in rows_set_aside(view) if not numbers or each[1].number in numbers]
    if unknown := sorted(set(numbers) - {row.number for _, row in found}):
        raise FewhopError(
            f"No row that is set aside has the number {listed(map(str, unknown))}. See which do "
            "with: fewhop set-aside list"
        )
    return found


def settle(
    replica: Replica, rows: Collection[tuple[str, SetAside]], *, retry: bool, extend: bool = False
) -> None:
    """Send rows again as of their own times, or else drop them. One that is refused stays."""
    size = min(BATCH_EVENTS, most_events(replica.view.schema))
    for source in {source for source, _ in rows}:
        numbers = [row.number for own, row in rows if own == source]
        for start in range(0, len(numbers), size):
            _settle(replica, source, set(numbers[start : start + size]), retry, extend)


def _settle(replica: Replica, source: str, numbers: set[int], retry: bool, extend: bool) -> None:
    def make(now: Moment) -> tuple[Change, GraphView]:
        view = now.view.as_layout(TableView)
        # A follower may have settled some of them meanwhile.
        rows = [row for row in view.feeds.get(source, Feed()).set_aside if row.number in numbers]
        writes = [_write_of(row) for row in sorted(rows, key=lambda row: row.number) if retry]
        columns = AllColumns(view.schema, pass_over=lambda table, column: None)
        made = ChangeMaker(view, columns, source, extend=extend).make(writes, None, numbers)
        return made.change, made.view

    write_made(replica, make)


def _write_of(row: SetAside) -> Write:
    return Write(
        row.table,
        dict(row.cells),
        row.at,
        is_removal=row.is_removal,
        problem=row.reason if row.is_unreadable else None,
        number=row.number,
    )
