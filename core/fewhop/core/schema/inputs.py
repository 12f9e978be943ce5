"""How a release describes one input of its networks. Its `inputs.json` is a list of these."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Input(BaseModel):
    """One input of a network, made from one column.

    It is 1 where the column has `category`, or where it is `missing`, if either is set. Otherwise
    it is (value - shift) * scale within ±CLIP, and `fill` where there is no value. A text column
    has one for each element of its terms' vectors, and those come after all others.
    A category, or a set's member in a column's name, may be given by its alias.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str
    category: str | None = None
    missing: bool = False
    shift: float = 0.0
    scale: float = 1.0
    fill: float = 0.0
    table: str | None = None
    """Among linked tables, this one has the column."""
    curve: Literal["log", "age", "terms"] | None = None
    """Among linked tables, a value x first becomes ±log(1 + |x|) if this is set. For `age`, x is
    the days from a date to the example. `terms` marks the inputs of a text, which come after the
    others of their table."""
