"""The texts of a graph, as they were written. A row names its text by a key, which is a hash of it.

So equal texts are kept once, and a row can be copied, compared or moved to another graph without
its text. No model reads these: they are for showing and exporting a node.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.columns import KEY_SLOTS, FeatureSchema
from fewhop.core.schema.ids import pack_ids


@dataclass(frozen=True, eq=False)
class Texts(Mapping[int, str]):
    """A snapshot's texts by key, in one run of UTF-8. The fields have the names of its arrays."""

    text_keys: Array
    text_bytes: Array
    text_offsets: Array

    @classmethod
    def of(cls, texts: Mapping[int, str]) -> "Texts":
        """Pack texts that are given by key."""
        encoded, offsets = pack_ids(list(texts.values()))
        return cls(np.fromiter(texts, np.uint64, len(texts)), encoded, offsets)

    def compacted(self, schema: FeatureSchema, features: Array, more: Mapping[int, str]) -> "Texts":
        """Return the texts that the rows of `features` name, from among these and `more`."""
        named = [np.empty(0, np.uint64), *(keys for _, keys in _named(schema, features))]
        keys, lengths = np.unique(np.concatenate(named)), np.diff(self.text_offsets)
        kept = np.isin(self.text_keys, keys)
        new = Texts.of({key: more[key] for key in np.setdiff1d(keys, self.text_keys).tolist()})
        return Texts(
            np.concatenate([self.text_keys[kept], new.text_keys]),
            np.concatenate([self.text_bytes[np.repeat(kept, lengths)], new.text_bytes]),
            np.concatenate([[0], lengths[kept], np.diff(new.text_offsets)]).cumsum(),
        )

    def parts(self) -> dict[str, Array]:
        """Return its arrays by name, or none if it holds no text."""
        return {name: getattr(self, name) for name in PARTS} if self else {}

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.text_keys)

    def __getitem__(self, key: int) -> str:
        rank = self.text_keys.searchsorted(np.uint64(key), sorter=self._order)
        if rank == len(self) or int(self.text_keys[self._order[rank]]) != key:
            raise KeyError(key)
        index = self._order[rank]
        start, stop = self.text_offsets[index : index + 2]
        return str(self.text_bytes[start:stop].data, "utf-8")

    def __iter__(self) -> Iterator[int]:
        return map(int, self.text_keys)

    def __len__(self) -> int:
        return len(self.text_keys)


def texts_by_row(
    schema: FeatureSchema, features: Array, texts: Mapping[int, str]
) -> list[list[str]]:
    """Return the texts that each row of `features` names, or no list if the schema has none."""
    found: list[list[str]] = [[] for _ in range(len(features) if schema.text_fields else 0)]
    for rows, keys in _named(schema, features):
        for row, key in zip(rows.tolist(), keys.tolist(), strict=True):
            found[row].append(texts[key])
    return found


def _named(schema: FeatureSchema, features: Array) -> Iterator[tuple[Array, Array]]:
    """For each text column, yield the rows that have a text, and the keys of those texts."""
    for field in schema.text_fields:
        slots = features[:, field.positions[:KEY_SLOTS]]
        rows = np.flatnonzero(~np.isnan(slots[:, 0]))
        slots = slots[rows].astype(np.uint64)
        yield rows, slots[:, 0] | slots[:, 1] << 24 | slots[:, 2] << 48


PARTS = tuple(Texts.__annotations__)
NO_TEXTS = Texts.of({})
