"""The snapshot of linked tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from fewhop.core.graph.data import Examples, LabelContent, Seeds
from fewhop.core.graph.pruning import pruned_features
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.label_times import complete_labels
from fewhop.core.graph.temporal.packed import EXAMPLE_TIME, KEY, LINKS, SPLIT, TIME
from fewhop.core.graph.temporal.removals import Removal, without_rows
from fewhop.core.graph.temporal.table_data import RowData, as_examples, label_rows, read_examples
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.feeds import Feeds
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER

_KEYED_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class TableSnapshot(Snapshot):
    """Linked tables whose rows all lie in one segment. `Snapshot` explains the methods."""

    storage: Tables
    version: int = 0
    erased: frozenset[int] = frozenset()
    feeds: Feeds = field(default_factory=dict)
    """Where it stands with each source that it follows."""
    derived: Examples | None = None
    """The examples that `with_labels` gave the chosen task."""

    @property
    def schema(self) -> GraphSchema:
        return self.storage.schema.graph

    def for_task(self, name: str | None) -> Self:
        storage = self.storage.for_task(name)
        return self if storage is self.storage else replace(self, storage=storage, derived=None)

    @property
    def size(self) -> tuple[int, int]:
        return self.storage.rows, self.storage.links

    @cached_property
    def fingerprint(self) -> str:
        return self.storage.fingerprint()

    def table(self, name: str) -> RowData:
        return RowData.of_last(self.storage, self.storage.schema.numbers[name])

    def history(self, name: str) -> RowData:
        versions = RowData.of_all(self.storage, self.storage.schema.numbers[name])
        return versions.where(versions.present)

    def examples(self, task: str | None = None) -> Examples:
        chosen = self.schema.task(task)
        return read_examples(self.storage, chosen) if self.derived is None else self.derived

    def with_labels(self, labels: LabelContent) -> Self:
        task = self.schema.task()
        assert task.query is not None
        assert labels.times is not None
        seeds = Seeds(self.table(task.table).keys.view(np.int64)[labels.rows], labels.times)
        derived = replace(
            self.examples(),
            seeds=seeds,
            rows=labels.rows,
            keys=self._example_keys(seeds, task.name).view(np.uint64),
            classes=labels.classes,
            codes=labels.codes,
            split=labels.split,
            known_at=labels.times + task.query.horizon,
            arrived=np.broadcast_to(ALWAYS, len(seeds)),
            exact=labels.exact,
        )
        return replace(self, derived=derived)

    def label_history(self, task: str | None = None) -> Examples:
        chosen = self.schema.task(task)
        labels = self.history(chosen.name)
        return as_examples(labels, np.arange(len(labels)), chosen)

    def example_hashes(
        self, ids: Sequence[str], times: Array | None, task: str | None = None
    ) -> Array:
        nodes = np.array(list(map(self.schema.entity_table(task).key, ids)), np.int64)
        return self.examples(task).hash_keys(self._example_keys(Seeds(nodes, times), task))

    def _example_keys(self, seeds: Seeds, task: str | None) -> Array:
        """Return the key that a stored label of each seed would have."""
        schema, keys = self.storage.schema.for_task(task), np.empty(len(seeds), np.int64)
        for start in range(0, len(seeds), _KEYED_AT_ONCE):
            part = seeds[start : start + _KEYED_AT_ONCE]
            rows = np.zeros((len(part) + 1, LINKS + schema.most_links), np.int64)
            rows[:-1, LINKS] = part.nodes
            if schema.timed and part.times is not None:
                rows[:-1, EXAMPLE_TIME] = part.times
            complete_labels(schema, rows, None)
            keys[start : start + len(part)] = rows[:-1, KEY]
        return keys

    @property
    def forgotten(self) -> int | None:
        return self.storage.schema.forgotten

    def parts(self) -> dict[str, Array]:
        return self.storage.parts()

    def with_splits(self, split: Array, task: str | None = None) -> Self:
        chosen = self.schema.task(task)
        if self.derived is not None:
            return replace(self, derived=replace(self.derived, split=split.astype(np.int32)))
        labels, order = label_rows(self.storage, chosen)
        content, positions = self.storage.segments[0].content, labels.positions[order]
        rows = content.rows.copy()
        rows[positions, SPLIT] = split
        if not chosen.timed:  # Without times, a label that judges a model is never its input.
            judges = np.isin(split, (Split.VALID, Split.TEST))
            rows[positions, TIME] = np.where(judges, NEVER, ALWAYS)
        return replace(self, storage=Tables.of(self.storage.schema, [content._replace(rows=rows)]))

    def as_arrived(self, seeds: Seeds) -> Self:
        if not self.storage.schema.timed:
            return self
        return replace(self, storage=self.storage.as_arrived(seeds))

    def without_nodes(self, seeds: Seeds) -> Self:
        table = self.storage.schema.entity_table
        left = without_rows(self.storage, [Removal(table, key) for key in seeds.nodes.tolist()])
        return replace(self, storage=left.flattened())

    def without_links(self) -> Self:
        return self._hiding(relation.name for relation in self.storage.schema.relations)

    def ablations(self) -> Mapping[str, Self]:
        schema = self.schema
        # To hide a table's only column of links would be to hide the table once more.
        links = [link.name for link in schema.links if len(schema.tables[link.child].links) > 1]
        return {name: self._hiding([name]) for name in [*schema.writable, *links]}

    def _hiding(self, names: Iterable[str]) -> Self:
        return replace(self, storage=replace(self.storage, hidden=frozenset(names)))

    def stamped(self, *, version: int, erased: frozenset[int]) -> Self:
        return replace(self, version=version, erased=erased)

    def pruned(self, members: bool) -> Self:
        """Return the same graph, whose schema lacks the categories and classes that no row has."""
        (segment,) = self.storage.segments
        schema, values = self.storage.schema, segment.content.values

        def write(table: RowData, position: int, codes: Array) -> None:
            nonlocal values
            if values is segment.content.values:
                values = values.copy()
            wide, places = table.places(position)
            values[places] = codes[wide]

        features = {}
        for number, each in enumerate(schema.tables):
            table = RowData.of_all(self.storage, number)
            features[number] = pruned_features(
                each.features, table.column, partial(write, table), members=members
            )
        if (pruned := schema.with_features(features)) is schema:
            return self
        segment = replace(segment, content=segment.content._replace(values=frozen(values)))
        return replace(self, storage=Tables.on(pruned, segment))
