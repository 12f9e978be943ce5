"""What a release keeps of its validation and test examples, with no id among it.

That is their scores, for moving a threshold, and the figures that live traffic is compared with.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.gaps import MISSING, SEEN, UNKNOWN, Gaps
from fewhop.core.inference.tasks.base import Scored
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.jit import Array
from fewhop.core.releases.baseline import (
    BASELINE,
    LATENESS,
    OTHERS,
    Baseline,
    ColumnBaseline,
    Lateness,
    ModelBaseline,
)
from fewhop.core.releases.release import Release
from fewhop.core.schema.times import SECOND
from fewhop.training.data.splits import EvalData

HELD_OUT = "held-out.npz"
MAX_COLUMNS, BINS = 64, 10
"""Each of them becomes a few series of metrics."""
_MOST_SCORES, _EXAMPLES = 500_000, 1_000
_LATENESS_QUANTILE = 0.9
"""The alert about late rows takes the same quantile of those that servers are sent."""


class HeldOut(NamedTuple):
    """One model's scores for the validation and the test examples."""

    valid: Scored
    test: Scored

    @property
    def scores(self) -> Array:
        return np.concatenate([self.valid.scores, self.test.scores])


def held_out_files(
    data: EvalData, scaling: Scaling, models: Mapping[str, tuple[Decision, HeldOut]]
) -> dict[str, bytes]:
    """Return those files by their names, given each model's decision and scores."""
    flagging = data.kind.flagging(data.truth(data.valid))
    baseline = Baseline(
        flagging=flagging,
        models={
            name: model_baseline(d, each.scores, flagging) for name, (d, each) in models.items()
        },
        columns=_columns(data, scaling),
    )
    files = {BASELINE: baseline.dump()}
    if (lateness := usual_lateness(data.view.snapshot)).seconds:
        files[LATENESS] = lateness.dump()
    if _keeps_scores(data):
        arrays = {
            f"{name}.{part}.{what}": array
            for name, (_, each) in models.items()
            for part, scored in each._asdict().items()
            for what, array in scored._asdict().items()
        }
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, **arrays)
        files[HELD_OUT] = content.getvalue()
    return files


def _keeps_scores(data: EvalData) -> bool:
    """Only classes have a threshold to move. With many of them, the scores take too much room."""
    kind = data.kind
    if not isinstance(kind, Classification):
        return False
    return kind.focus is not None or len(data.scored) * kind.outputs <= _MOST_SCORES


def read_held_out(release: Release) -> dict[str, HeldOut]:
    """Return each model's scores. There are none if a release is older, or had too many."""
    if HELD_OUT not in release.manifest.checksums:
        return {}
    with np.load(io.BytesIO(release.read(HELD_OUT))) as arrays:

        def scored(name: str, part: str) -> Scored:
            return Scored(*(arrays[f"{name}.{part}.{what}"] for what in Scored._fields))

        names = dict.fromkeys(each.partition(".")[0] for each in arrays)
        return {name: HeldOut(scored(name, "valid"), scored(name, "test")) for name in names}


def model_baseline(decision: Decision, scores: Array, flagging: Sequence[str]) -> ModelBaseline:
    """Return how a model's answers were distributed, and the share of nodes that they flagged."""
    values, flagged = decision.tracked(scores), None
    if flagging:
        chosen = decision.chosen(scores)
        flagged = float(chosen[:, np.isin(decision.classes, flagging)].any(1).mean())
    # Halfway between two scores, so that rounding does not move a common one to another bin.
    distinct = np.unique(values).astype(float)
    above = distinct.searchsorted(np.quantile(values, np.arange(1, BINS) / BINS), "right")
    above = np.unique(above[above < len(distinct)])
    edges = (distinct[above - 1] + distinct[above]) / 2
    counts = np.bincount(edges.searchsorted(values, "right"), minlength=len(edges) + 1)
    return ModelBaseline(
        edges=edges.tolist(), shares=(counts / len(values)).tolist(), flagged=flagged
    )


def usual_lateness(snapshot: Snapshot) -> Lateness:
    """Measure how late each table's rows first arrived. Their later versions do not count."""
    seconds = {}
    for name, table in snapshot.schema.tables.items():
        if table.time and len(versions := snapshot.history(name)):
            is_first = np.append(True, versions.keys[1:] != versions.keys[:-1])
            waits = np.maximum(versions.arrived, versions.times) - versions.times
            wait = np.quantile(waits[is_first], _LATENESS_QUANTILE, method="inverted_cdf")
            seconds[name] = float(wait) / SECOND
    return Lateness(seconds=seconds)


def _columns(data: EvalData, scaling: Scaling) -> tuple[ColumnBaseline, ...]:
    """Measure the gaps in each column.

    Past the limit, those that are never missing go together, so a gap in any still shows.
    """
    seeds = data.seeds[np.random.default_rng(0).permutation(data.scored)[:_EXAMPLES]]
    columns = list(_read_columns(data.view, scaling))
    if len(columns) > MAX_COLUMNS:
        found = _measured(columns, data.view, seeds[: _EXAMPLES // 10], scaling)
        columns = sorted(found, key=lambda each: (not each.missing, each.unknown is None))
        columns, rest = columns[:MAX_COLUMNS], columns[MAX_COLUMNS:]
        for table in dict.fromkeys(each.table for each in rest):
            others = tuple(each.name for each in rest if each.table == table)
            columns.append(ColumnBaseline(table=table, name=OTHERS, others=others))
    return _measured(columns, data.view, seeds, scaling)


def _read_columns(view: GraphView, scaling: Scaling) -> Iterator[ColumnBaseline]:
    """Yield the links, and the columns that the release has an input for."""
    entity_table = view.schema.entity_table()
    tables = {
        table.name_in_release or "": table
        for table in view.schema.tables.values()
        if table.name_in_release or table is entity_table
    }
    read = {(each.table or "", each.column) for each in scaling.inputs}
    for name, table in tables.items():
        yield from (ColumnBaseline(table=name, name=link) for link in table.links)
    for name, table in tables.items():
        for field in table.features.fields.values():
            parts = (table.features.columns[position].name for position in field.positions)
            if any((name, each) in read for each in (field.name, *parts)):
                unknown = 0.0 if field.first.kind in ("category", "set") else None
                yield ColumnBaseline(table=name, name=field.name, unknown=unknown)


def _measured(
    columns: list[ColumnBaseline], view: GraphView, seeds: Seeds, scaling: Scaling
) -> tuple[ColumnBaseline, ...]:
    """Return the columns with their shares of gaps, but for those that no example meets."""
    gaps = Gaps(columns, scaling.inputs)
    gaps.add(view, seeds)
    return tuple(
        column.model_copy(
            update={
                "missing": counts[MISSING] / counts[SEEN],
                "unknown": None if column.unknown is None else counts[UNKNOWN] / counts[SEEN],
            }
        )
        for column, counts in zip(columns, gaps.counts, strict=True)
        if counts[SEEN]
    )
