"""What a follower counts, for its metrics and its log."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

State: TypeAlias = Literal["waiting", "copying", "following", "source_away", "store_away"]
"""It is `waiting` while another follower works, and `copying` while it compares whole tables."""
Outcome: TypeAlias = Literal["upserted", "removed", "set_aside", "erased"]
"""What became of a row. One that is `erased` was dropped, since its id had been."""


@dataclass
class Status:
    """The follower's thread writes it, and any other may read it. Copy `rows` to go through it."""

    state: State = "waiting"
    rows: Counter[tuple[str, Outcome]] = field(default_factory=Counter)
    """How many rows of each table have had each outcome since this process started."""
    changes: int = 0
    """How many changes this process has stored."""
    set_aside: int = 0
    """How many rows of this source the graph holds aside now."""
    current_as_of: float | None = None
    """The graph has all that the source had at this time, in seconds since 1970. The lag is the
    time since. It is None until this process has followed, and while another one does."""
    passed_over: set[tuple[str, str]] = field(default_factory=set)
    """Each table and column that came, and that the graph lacks."""
