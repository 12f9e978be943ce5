"""What a release met in training. Live traffic is compared with it."""

from pydantic import BaseModel, ConfigDict

from fewhop.core.formats import Record

BASELINE, LATENESS = "baseline.json", "lateness.json"
OTHERS = "(others)"
"""Stands for all of a table's columns that are past the limit."""


class ModelBaseline(BaseModel):
    """A prediction's score is that of the positive class, or else its confidence or its value."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    edges: tuple[float, ...]
    """They part the scores into bins. One that is equal to an edge is in the higher bin."""
    shares: tuple[float, ...]
    """Of the scores, in each bin."""
    flagged: float | None = None


class ColumnBaseline(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    table: str = ""
    name: str
    others: tuple[str, ...] = ()
    """What OTHERS stands for. It is missing where any of them is."""
    missing: float = 0.0
    unknown: float | None = None
    """The share that has a category, or a member of a set, for which the release has no input."""


class Baseline(Record):
    flagging: tuple[str, ...] = ()
    """The classes that flag a node: the positive one, or else all but the commonest. Where a node
    has several labels, all do."""
    models: dict[str, ModelBaseline]
    columns: tuple[ColumnBaseline, ...]


class Lateness(Record):
    """How long after their own times the rows of linked tables had arrived.

    It is a file apart from the baseline, so that a fewhop which does not know it can pass it over.
    """

    seconds: dict[str, float]
    """For each table that has rows with times, the wait that nine in ten of them kept within."""
