"""The columns in which an export keeps each row's history exactly as the graph had it.

Where a file has one, it holds in the place of what the keys of graph.toml would give.
"""

from fewhop.core.jit import Array
from fewhop.core.schema.change import ARRIVED_CELL, SINCE_CELL, UNTIL_CELL
from fewhop.core.schema.times import ALWAYS, FIRST_TIME, NEVER
from fewhop.training.data.columns.source_table import SourceTable

SINCE, UNTIL, ARRIVED = SINCE_CELL, UNTIL_CELL, ARRIVED_CELL
REMOVAL_ARRIVED = "fewhop:removal arrived"
EMPTY_CELLS = {SINCE: ALWAYS, UNTIL: NEVER, ARRIVED: ALWAYS, REMOVAL_ARRIVED: NEVER}
"""What an empty cell stands for in each. Elsewhere, the first moment of the year 1 is ALWAYS."""


def read_history(source: SourceTable) -> dict[str, Array]:
    """Return the times in each of these columns that a file has."""
    history = {}
    for position, heading in enumerate(source.table.headings):
        if heading.name in EMPTY_CELLS:
            source.assign(position, "history")
            times = history[heading.name] = source.times(position, needed=False)
            times[times == NEVER] = EMPTY_CELLS[heading.name]
            times[times == FIRST_TIME] = ALWAYS
    return history
