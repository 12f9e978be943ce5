"""What the kinds share in fitting a network's inputs to the values that training sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fewhop.core.schema.columns import Array, Column
from fewhop.core.schema.inputs import Input

RARE_ROWS = 3
"""In linked tables, a category or a member that fewer rows have gets no input."""
_SCALAR_RANK, _ELEMENT_RANK = -3, -2


class RankedInput(NamedTuple):
    """An input of a linked table. Summaries of many rows take only those of the lowest ranks.

    Numbers come first. A flag's rank is minus the share of the rows that have it.
    """

    rank: float
    input: Input


@dataclass(frozen=True, eq=False)
class RowSample:
    """One stored column of a linked table, in the rows that training sees."""

    values: Array
    """They are float64, with NaN where one is missing."""
    example_days: Array | None
    """For each row, the day of an example that reads it. It is None in a task without times."""
    is_label: bool
    """Whether these are a task's labels, of which even the rarest gets an input."""

    @cached_property
    def present(self) -> Array:
        """A mask of the rows that have a value."""
        return ~np.isnan(self.values)

    @cached_property
    def known(self) -> Array:
        """The values that are not missing."""
        return np.asarray(self.values[self.present])

    @property
    def varies(self) -> bool:
        """Whether any two values differ."""
        return bool(len(self.known) and np.ptp(self.known))


def is_constant(known: Array) -> bool:
    """Say whether these values are too alike for a network to learn anything of them."""
    return bool(len(known) == 0 or np.ptp(known) < 1e-30)


def standardised(name: str, known: Array) -> Input:
    """Return the input that gives the `known` values of a column a spread of about 1."""
    if is_constant(known):
        return Input(column=name, scale=0)  # Nothing was learnt, so no value may matter.
    if known.min() == 0 and np.count_nonzero(known) < len(known) / 2:
        # These are counts of words or the like. Centring would make the rarest ones the loudest.
        scale = 1 / np.sqrt(np.mean(known[known > 0] ** 2))
        return Input(column=name, scale=scale, fill=known.mean() * scale)
    return Input(column=name, shift=known.mean(), scale=1 / known.std())


def quantity_inputs(
    column: Column, sample: RowSample, known: Array, curve: Literal["log", "age"] | None = None
) -> Iterator[RankedInput]:
    """Yield a linked table's input for a quantity, and a flag if some of its rows lack one.

    `known` has the quantity for each row that has a value, before any `curve`.
    """
    if sample.varies:
        curved = np.copysign(np.log1p(np.abs(known)), known) if curve else known
        fitted = standardised(column.name, curved).model_copy(update={"curve": curve})
        yield RankedInput(_ELEMENT_RANK if column.group else _SCALAR_RANK, fitted)
    if 0 < len(known) < len(sample.values) and not column.group:
        share = sample.present.mean()
        yield RankedInput(-min(share, 1 - share) - 0.5, Input(column=column.name, missing=True))
