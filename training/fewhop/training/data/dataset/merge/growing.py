"""Merges linked tables into a live graph whose schema may have to grow for them."""

from collections.abc import Iterator

from fewhop.core.graph.growth import Growth
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.change import Change
from fewhop.core.schema.graph import GraphSchema
from fewhop.training.data.dataset.leaks.checks import refuse_leaks
from fewhop.training.data.dataset.merge.comparison import applying, as_change
from fewhop.training.data.dataset.merge.fills import Fill
from fewhop.training.data.dataset.merge.rows import RowComparison
from fewhop.training.data.dataset.merge.shapes import check_fits, is_only_named
from fewhop.training.data.queries.examples import with_derived_labels


class GrowingComparison(RowComparison):
    """It first has the schema grow and stored rows get their new cells, and then compares the rows.

    An import that was interrupted has left its additions unfilled, and the next takes them up.
    Either way the files may be those that the graph began with, so what is stored is kept unless
    the import is to `correct` it.
    """

    def __init__(self, live: Snapshot, data: Snapshot, replacing: bool, correct: bool) -> None:
        check_fits(live.schema, data.schema, replacing=replacing)
        growth = self._growth = Growth.between(live.schema, data.schema)
        if growth.names:
            live = growth.applied(view_of(live)).compacted()
        self._unfilled = _brought_by(data.schema, live.schema)
        self._fills = [] if replacing else list(Fill.of_each_table(live, data))
        if filled := sum(fill.rows for fill in self._fills):
            live = applying(view_of(live), self._fill_changes()).compacted()
        only_adding = bool(self._unfilled) and not (replacing or correct)
        super().__init__(live, data, replacing, correct=correct, only_adding=only_adding)
        self.difference.counts["rows_updated"] += filled
        self.difference.added.update(
            columns=growth.new_columns,
            tables=growth.new_tables,
            links=growth.new_links,
            tasks=list(growth.tasks),
        )

    def steps(self) -> Iterator[Change | Growth]:
        if self._growth.names:
            yield self._growth
        yield from self._fill_changes()
        yield from self.changes()
        if self._unfilled:
            yield Growth(filled=self._unfilled)

    def rehearse(self) -> None:
        """It also refuses an addition that is a leak, since none can be taken out again."""
        merged = applying(view_of(self._live), self.changes())
        if not self._unfilled:
            return
        snapshot = merged.compacted()
        for name in snapshot.schema.tasks:
            of_task = with_derived_labels(snapshot.for_task(name), warn=lambda _: None)
            if len(of_task.examples()):
                only = None if name in self._unfilled else self._unfilled
                refuse_leaks(of_task, as_split=False, only=only)

    def _fill_changes(self) -> Iterator[Change]:
        for fill in self._fills:
            yield from map(as_change, fill.batches())


def _brought_by(data: GraphSchema, live: GraphSchema) -> tuple[str, ...]:
    """Return the unfilled additions for which the data has the rows."""
    names = set(data.tasks)
    for name, table in data.tables.items():
        if not is_only_named(table) or is_only_named(live.tables[name]):
            names.add(name)
        names.update(f"{name}.{column}" for column in (*table.links, *table.features.fields))
    return tuple(name for name in live.unfilled if name in names)
