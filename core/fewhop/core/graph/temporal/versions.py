"""The versions of one row while a change is made to them. A *history* is a list of them, by time.

Changes may come out of order. One that is older than the row's last version is put in its place,
and the later versions take over those of its cells that their own changes had left out. So the
result is the one that the right order would have given. For that, each version notes in OMITTED a
bit for each column that its change left out.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from fewhop.core.graph.temporal.packed import END, TIME
from fewhop.core.jit import Array
from fewhop.core.schema.kinds.base import RowValues
from fewhop.core.schema.times import ALWAYS, NEVER

STATED = 1
"""This bit of OMITTED marks a row's first version if its change said when it happened."""
_LAST_BIT = 62
"""The columns of a very wide table share this bit. A version that named any keeps them all."""
ALL_COLUMNS = (1 << (_LAST_BIT + 1)) - 1 - STATED


@dataclass(slots=True)
class Version:
    """One version of a row. `packed` explains its span."""

    id: str
    head: list[int]
    """Its KEY, TIME, TABLE and LINKS, as a segment's `rows` have them."""
    values: RowValues
    since: int = ALWAYS
    until: int = END
    arrived: int = ALWAYS
    omitted: int = 0

    @property
    def exists(self) -> bool:
        """Whether it is more than a placeholder."""
        return self.head[TIME] != NEVER

    def was_made_after(self, at: int) -> bool:
        """Say whether it is a row's first version, from a change that said it happened later."""
        return bool(self.omitted & STATED and at < self.arrived < self.until)


def column_bits(columns: Iterable[str]) -> dict[str, int]:
    """Return the bit of each column in OMITTED, given a table's time, links and features."""
    return {name: 2 << min(index, _LAST_BIT - 1) for index, name in enumerate(columns)}


def with_link_bit(omitted: Array, slot: int) -> Array:
    """Return the OMITTED of versions whose table has gained a link at this position of its links.

    The bits of the features move up. Like any column that came later, the link has the last bit's
    value, which is set in the versions that changes wrote.
    """
    bit = slot + 2  # STATED and the time have the first two.
    if bit >= _LAST_BIT:
        return omitted
    lower, last = omitted & ((1 << bit) - 1), omitted >> _LAST_BIT
    moved = (omitted & ((1 << _LAST_BIT) - (1 << bit))) << 1
    moved = np.where(last, moved, moved & ~(1 << _LAST_BIT))  # One more column now shares that.
    return np.asarray(lower | (last << bit) | moved)


def holding(history: list[Version], at: int) -> Version | None:
    """Return the version that holds at a time, if there is one."""
    index = count_started(history, at)
    return history[index - 1] if index and at < history[index - 1].until else None


def count_started(history: list[Version], at: int) -> int:
    """Return how many versions start by a time."""
    return bisect_right(history, at, key=attrgetter("since"))


def insert(history: list[Version], new: Version) -> int:
    """Have `new` hold from its start until the next version. Returns its place in `history`.

    One with the same start stays if it arrived earlier. It then holds at no time, but the examples
    from before `new` arrived still read it.
    """
    index = bisect_left(history, (new.since, new.arrived), key=attrgetter("since", "arrived"))
    later, replaced = count_started(history, new.since), holding(history, new.since)
    new.until = (
        history[later].since if later < len(history) else replaced.until if replaced else END
    )
    if index:
        history[index - 1].until = new.since
    history[index:later] = [new]
    return index


def supersede(history: list[Version], new: Version) -> None:
    """Have `new` hold from its start for good, in the place of any versions that start later."""
    kept = [new]
    for each in reversed(history):
        if each.since > new.since:
            each.since, each.arrived = new.since, max(each.arrived, each.since)
        if (each.since, each.arrived) < (kept[-1].since, kept[-1].arrived):
            each.until = kept[-1].since
            kept.append(each)
    history[:] = reversed(kept)


def forget_removals(history: list[Version]) -> None:
    """Take the placeholders out of a whole history, as if its row had never been removed."""
    history[:] = [each for each in history if each.exists]
    for each, following in zip(history, [*history[1:], None], strict=False):
        each.until = following.since if following else END
