"""The names of the features that a user adds, which may come from a release's stored settings."""

import logging
from collections.abc import Sequence

from fewhop.core.encoders.temporal.features.names import aliases_in, with_values
from fewhop.core.errors import quoted
from fewhop.core.graph.census import Census
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.vocabulary import alias

log = logging.getLogger(__name__)


def without_aliases(names: Sequence[str], snapshot: Snapshot) -> list[str]:
    """Return the names with values in place of aliases. One whose value is gone is left out."""
    if not any(map(aliases_in, names)):
        return list(names)
    census = Census.of(snapshot)
    values, sets = {alias(each): each for each in census.values}, {name for _, name in census.sets}
    found = []
    for name in names:
        if all(each in values for each in aliases_in(name)):
            found.append(with_values(name, lambda value: values.get(value, value), sets))
        else:
            log.warning("features.add: %s is left out, since no row has its value.", quoted(name))
    return found
