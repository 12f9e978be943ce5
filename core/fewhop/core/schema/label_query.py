"""The definition of labels that follow from a graph's own rows."""

from pydantic import BaseModel, ConfigDict, Field

MAX_CANDIDATES = 1_000
"""A ranking scores at most so many items for a row, whoever finds them."""


class LabelQuery(BaseModel):
    """An example's label is an aggregate of the events that reach its row in a window of time.

    A graph stores this in place of the labels, and only training runs it. Times and durations are
    in microseconds, and the expressions are DuckDB's SQL.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    events: tuple[tuple[str, ...], ...]
    """Each path is a table of events, and then the links that lead from it to the task's table."""
    where: str | None = None
    """The condition on the events that count."""
    target: str | None = None
    """The aggregate of the events in (t, t + horizon], for an example at the time t."""
    rank: str | None = Field(default=None, exclude_if=lambda link: link is None)
    """In place of a target, a link of the events. The label is then the *items* that it names."""
    only_new: bool = Field(default=False, exclude_if=lambda is_set: not is_set)
    """Whether an item counts only if no event of the row had named it by t."""
    horizon: int
    active: int | None = None
    """An example's row has an event in (t - active, t], or with None at any time up to t."""
    every: int
    """How far apart the examples' times lie."""
    valid_from: int | None = None
    test_from: int | None = None
    origin: int
    """One of the examples' times, from which the others are counted both ways.

    It is settled when the task is first read, so that later rows add examples and move none. Two
    queries that differ in nothing else mean the same.
    """
