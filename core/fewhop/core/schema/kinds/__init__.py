"""The kinds of column. Each is one module, with one subclass of `base.ColumnKind`."""

from collections.abc import Mapping

from fewhop.core.schema.columns import Kind
from fewhop.core.schema.kinds.base import ColumnKind
from fewhop.core.schema.kinds.boolean import BOOLEAN
from fewhop.core.schema.kinds.category import CATEGORY
from fewhop.core.schema.kinds.date import DATE
from fewhop.core.schema.kinds.file_column import FileColumn, LeftOut
from fewhop.core.schema.kinds.number import NUMBER
from fewhop.core.schema.kinds.set import SET
from fewhop.core.schema.kinds.text import TEXT
from fewhop.core.schema.kinds.vector import VECTOR

KINDS: Mapping[Kind, ColumnKind] = {
    kind.name: kind for kind in (SET, BOOLEAN, DATE, NUMBER, VECTOR, TEXT, CATEGORY)
}
"""Where a kind has to be guessed, they are asked in this order. A category takes what is left."""


def kind_in_file(column: FileColumn) -> ColumnKind:
    """Guess the kind of a file's column from its cells. Raises LeftOut if it can have none."""
    if not column.cells.values:
        raise LeftOut("it is empty")
    if column.holds_records:
        raise LeftOut("it holds JSON objects or nested lists", "text", "categories")
    return next(kind for kind in KINDS.values() if kind.recognises(column))


def kind_of_value(value: object) -> ColumnKind | None:
    """Return the kind of a new column whose first value this is. Null and [] tell nothing."""
    if value is None or value == []:
        return None
    # A value that no kind takes is refused as no number.
    return next((kind for kind in KINDS.values() if kind.takes(value)), NUMBER)
