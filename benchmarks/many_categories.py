"""What a write costs a replica, by how many categories and classes the graph has. No store."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from arguments import parser_of
from fewhop.core.graph.layouts import CsrSnapshot, view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Column, FeatureSchema
from harness import duration, race

SIZES = 900, 90_000
WRITES: dict[str, Callable[[int], dict[str, Any]]] = {
    "A new category": lambda number: {"features": {"device": f"new-{number}"}},
    "A known class": lambda number: {"label": str(number % SIZES[0])},
    "A new class": lambda number: {"label": f"new-{number}"},
}


def writer(size: int) -> Callable[[Change], None]:
    names = tuple(map(str, range(size)))
    schema = FeatureSchema(columns=(Column(name="device", kind="category", categories=names),))
    arrays = np.empty((2, 0), np.int32), np.zeros((1, 1)), np.array([[-1, 0]])
    view = view_of(CsrSnapshot.build(["node"], *arrays, schema, names))

    def write(change: Change) -> None:
        nonlocal view
        view = view.apply(change).committed()

    return write


def main() -> None:
    given = parser_of(__doc__).parse_args()
    rows, numbers = [], count()
    for name, upsert in WRITES.items():
        changes = (Change(upsert_nodes=[{"id": "node", **upsert(n)}], extend=True) for n in numbers)
        rounds = [[next(changes) for _ in range(30)] for _ in range(21)]
        seconds = race({str(size): writer(size) for size in SIZES}, rounds)
        few, many = (float(np.median(each)) for each in seconds.values())
        rows.append([name, duration(few), duration(many), f"{many / few:.1f}"])
    header = ["Median of a write with", *(f"Among {size:,}" for size in SIZES), "Ratio"]
    given.page.table("many-categories", header, rows)


if __name__ == "__main__":
    main()
