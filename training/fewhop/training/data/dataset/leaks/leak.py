"""What a check finds."""

from typing import NamedTuple


class Leak(NamedTuple):
    """A reason to refuse a graph. Each has one column, which `allow` can name."""

    owner: str
    """The table or the task that has the column."""
    column: str
    problem: str
    """Whole sentences on what was found."""
    remedy: str | None = None
    """What to do if it is a leak. A feature has None, since its remedy is to leave it out."""
