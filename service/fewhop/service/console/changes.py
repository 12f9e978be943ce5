"""When the rows of a lane changed or were removed. Only the versions near the moment are read."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from fewhop.core.graph.layouts import Row, TableView
from fewhop.core.schema.columns import Value
from fewhop.core.schema.times import ALWAYS, NEVER, format_time


@dataclass(frozen=True)
class RowChange:
    """A new version of a row, or its removal, as a lane draws it."""

    time: str
    values: dict[str, Value] | None
    """The row as it was until then. It is None where this stands for several that were removed."""
    changed: dict[str, Value] | None
    """The cells that it has anew, or None for a removal."""
    tried: bool
    """Whether it is there only by the assumed change."""


class Step(NamedTuple):
    """Two versions of a row that follow each other. A removed row of a log has none `after`."""

    time: int
    before: Row
    after: Row | None

    @property
    def removes(self) -> bool:
        return self.after is None or self.after.time == NEVER


def steps_around(view: TableView, row: Row, at: int, most: int) -> list[Step]:
    """Return up to `most` of a row's steps on each side of `at`. `row` is any of its versions."""
    if row.span == (ALWAYS, NEVER):
        return []
    versions = view.versions_of(row.node, most + 1, at)[::-1] or [row]
    steps = [Step(after.span[0], before, after) for before, after in pairwise(versions)]
    last: Row | None = versions[-1]
    for _ in range(most):
        if last is None or (until := last.span[1]) == NEVER:
            break
        steps.append(Step(until, last, view.row_of(row.node, until)))
        last = steps[-1].after
    return steps


def nearest_steps(steps: list[Step], at: int, most: int) -> list[Step]:
    """Keep the steps of up to `most` times on each side of `at`."""
    times = sorted({step.time for step in steps})
    passed = sum(time <= at for time in times)
    kept = set(times[max(passed - most, 0) : passed + most])
    return [step for step in steps if step.time in kept]


def described(steps: list[Step], stored: TableView) -> list[RowChange]:
    """Describe the steps that alter anything. Those that `stored` lacks are only being tried.

    A removal takes many rows along, so all that went at one time make one.
    """
    removed = Counter(step.time for step in steps if step.removes)
    found = []
    for step in steps:
        time, earlier = format_time(step.time), stored.row_of(step.before.node, step.time - 1)
        tried = earlier is None or earlier.span[1] != step.time
        if not step.removes:
            if changed := _changed_cells(step):
                found.append(RowChange(time, step.before.cells(), changed, tried))
        elif count := removed.pop(step.time, 0):
            found.append(RowChange(time, step.before.cells() if count == 1 else None, None, tried))
    return found


def _changed_cells(step: Step) -> dict[str, Value]:
    assert step.after is not None
    before, after = step.before.cells(), step.after.cells()
    columns = (name for name in after if name != step.after.table.updated)
    return {name: after[name] for name in columns if after[name] != before[name]}
