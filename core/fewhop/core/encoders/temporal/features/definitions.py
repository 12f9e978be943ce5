"""A feature as a manifest stores it. A plan is a list of features.

A feature takes a *route* from the row that is asked about to one or a few others, which are its
*anchors*. It measures something at each anchor, and combines what it finds there into one number.
Tables and columns go by their names, and a link by `table.column`.

A ranking asks about a row together with an item, so there a route may also start at the item.
"""

from typing import Literal, NamedTuple, Self, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

Calendar: TypeAlias = Literal["hour", "weekday", "day_of_year"]
"""These are of the time that is asked about, in UTC. Monday is 0, and the first of January 1."""
OfRow: TypeAlias = Literal["value", "component", "age"]
"""These are of an anchor itself: a term, a component of one of its texts, and its age in days."""
OfWindow: TypeAlias = Literal[
    "count", "sum", "mean", "spread", "change", "since_first", "since_last"
]
"""These are of the rows that lead to an anchor, and are exact however many those are. The spread
is their standard deviation, and the change is the latest value over their mean."""
OfWalk: TypeAlias = Literal["weight", "place"]
"""These are what one of a ranking's walks gave an item, and its place among that walk's, from 0."""
Aggregate: TypeAlias = Literal[Calendar, OfRow, OfWindow, "distinct", OfWalk]
Side: TypeAlias = Literal["row", "item", "both"]
"""A route starts at the row or at the item. For `both` it starts at the item, and the source's rows
are those that lead to the row by its first path, and to an anchor by its second."""
Combine: TypeAlias = Literal["mean", "min", "max"]

MOST_LATEST = 64
"""A step takes at most so many rows. A distinct count is among just so many of the latest."""
_OF_SOURCE = {*get_args(OfWindow), "distinct"}
_OF_TERM = {"value", "component", "sum", "mean", "spread", "change"}


class _Definition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Step(_Definition):
    """One step of a route. No step reaches a row twice, or returns to the row that it began at."""

    link: str
    latest: int = Field(default=0, ge=0, le=MOST_LATEST)
    """With 0 it follows the link. Otherwise it goes back, to so many of the latest linking rows."""


class Term(_Definition):
    """A number that a row has: a column, a test of one, or the product of two.

    As in SQL, a row that lacks the column has none but `missing`. Where examples have times, a date
    is read as its days after the time that is asked about.
    """

    column: str
    category: str | None = None
    """With this the term is 1 where the column has it, and otherwise 0. It may be an alias."""
    missing: bool = False
    """With this it is 1 where the row lacks the column, and otherwise 0."""
    above: float | None = None
    at_most: float | None = None
    times: str | None = None
    mean: float = 0.0
    deviation: float = 1.0
    """This and `mean` are roughly what training saw. They set the precision of running sums."""


class Source(NamedTuple):
    """The rows of one table, grouped by the rows that they lead to."""

    table: str
    by: tuple[tuple[str, ...], ...] = ()
    """No path for the whole table, one for an anchor, or two for a pair. A path has one link or
    two, and all that have two begin with the same."""

    @property
    def via(self) -> str | None:
        """The first link of the paths that have two."""
        return next((path[0] for path in self.by if len(path) == 2), None)


class Feature(_Definition):
    """One named number. It is missing where its route reaches no row that has it."""

    name: str = ""
    side: Side = Field(default="row", exclude_if=lambda side: side == "row")
    route: tuple[Step, ...] = ()
    aggregate: Aggregate
    combine: Combine = "mean"
    term: Term | None = None
    component: int | None = Field(default=None, ge=0)
    source: Source | None = None
    pair: tuple[str, ...] = ()
    """The two links of an anchor that name a pair, where the source goes by two paths."""
    of_link: str | None = None
    """The link of the source's rows whose distinct values are counted."""
    walk: int | None = Field(default=None, ge=0, exclude_if=lambda walk: walk is None)
    """The position of a walk among those that find a ranking's candidates."""
    window: int | None = Field(default=None, ge=1)
    """Only rows from the last so many microseconds count, both ends included."""
    latest: int | None = Field(default=None, ge=1)
    """Only so many of the latest rows count, and those that tie with the last of them."""

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        """Kernels check no bounds, so they must never meet a feature that lacks a part."""
        is_of_pairs = self.source is not None and len(self.source.by) == 2
        if self.side == "both" and not is_of_pairs:
            raise ValueError("a feature of both sides must have a source with two paths")
        is_wanted = {
            "source": self.aggregate in _OF_SOURCE,
            "term": self.aggregate in _OF_TERM,
            "component": self.aggregate == "component",
            "of_link": self.aggregate == "distinct",
            "pair": is_of_pairs and self.side != "both",
            "walk": self.aggregate in get_args(OfWalk),
        }
        for part, wanted in is_wanted.items():
            if (getattr(self, part) not in (None, ())) != wanted:
                raise ValueError(
                    f"this {self.aggregate} must have {'a' if wanted else 'no'} {part}"
                )
        return self
