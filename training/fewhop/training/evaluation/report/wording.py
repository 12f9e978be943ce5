"""The words in which the report speaks of a plain graph, and of linked tables."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wording:
    """The report's names for the things that differ between the two."""

    examples: str
    degree: str
    alone: str
    """The heading of the scores with all links taken away."""
    cold_start: str
    """The opening of that section, as HTML, in which {which} stands for unseen or test."""


NODES = Wording(
    examples="nodes",
    degree="degree",
    alone="no edges",
    cold_start="<h2>Cold start</h2><p>The {which} nodes by degree, and then all of them with their "
    "edges taken away.</p>",
)
ROWS = Wording(
    examples="examples",
    degree="past rows",
    alone="no past",
    cold_start="<h2>Rows with little or no past</h2><p>The test examples by how many rows linked "
    "to their row by then, and then all of them with every other row hidden.</p>",
)
