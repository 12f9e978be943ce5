"""The walks that find a ranking's candidates, as a manifest stores them."""

from typing import Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field

MOST_ROWS = 512
"""A step reaches at most so many rows."""
PLACES = 128
"""A walk gives at most so many items."""
MOST_WALKS = 8
Start: TypeAlias = Literal["row", "past", "events", "items", "popular"]
"""A walk starts at the row, at the items that the first walk found, at the latest events of all
rows, or at the newest items. The popular items take no walk of their own."""
ROW, PAST, EVENTS, ITEMS, POPULAR = range(len(get_args(Start)))


class Hop(BaseModel):
    """One step of a walk."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    link: str
    latest: int = Field(default=0, ge=0, le=MOST_ROWS)
    """With 0 it follows the link. Otherwise it goes back, to so many of the latest linking rows."""
    origins: int = Field(default=MOST_ROWS, ge=1, le=MOST_ROWS)
    """It leaves from so many of the heaviest rows that the walk has reached."""


class ItemWalk(BaseModel):
    """A way along links to the table of items."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    start: Start
    hops: tuple[Hop, ...] = ()
    chances: tuple[float, ...] = Field(default=(1.0,), min_length=1)
    """How often training's rows wanted the item that it gave first, second, fourth, eighth and so
    on. An item's priority as a candidate is the sum of its chances by all walks."""
