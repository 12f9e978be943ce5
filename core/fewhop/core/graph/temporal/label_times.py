"""From when a stored label is an input. This is what keeps a label from leaking into its example.

A label is stored as a row that links to the row which it labels. An encoder reads no row whose TIME
is after its seed's, so a label's TIME is the moment at which it became known.
"""

import numpy as np

from fewhop.core.graph.temporal.keys import key_labels
from fewhop.core.graph.temporal.packed import EXAMPLE_TIME, SPLIT, TABLE, TIME
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER


def complete_labels(schema: StoredSchema, rows: Array, known: Array | None) -> None:
    """Fill in the KEY, TABLE and TIME of labels that have their link, EXAMPLE_TIME and SPLIT.

    TIME is `known`, or else the task's delay after the example. It is always after the example, so
    no example sees its own label. Without times, validation and test labels are never inputs, and
    encoders pass over a row's own. `rows` has the spare last line that `Rows` explains.
    """
    rows[:, TABLE], rows[:, TIME] = schema.label_table, rows[:, EXAMPLE_TIME]
    key_labels(schema, rows)
    labels = rows[:-1]
    if schema.timed:
        if known is None:
            known = labels[:, EXAMPLE_TIME] + (schema.task.known_after or 0)
        labels[:, TIME] = np.maximum(known, labels[:, EXAMPLE_TIME] + 1)
    else:
        held_out = np.isin(labels[:, SPLIT], (Split.VALID, Split.TEST))
        labels[:, TIME] = np.where(held_out, NEVER, ALWAYS)
