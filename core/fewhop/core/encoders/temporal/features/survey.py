"""Computes many features for a few examples, without holding all of their indexes at once."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.features.definitions import Feature, Source
from fewhop.core.encoders.temporal.features.kernel import compute, seed_matrix
from fewhop.core.encoders.temporal.features.program import Program, is_indexed
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.encoders.temporal.plan import Plan, plan_for
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.temporal.summaries import past_of
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.parallel import mapped

_SEEDS_PER_PART = 1_024


def feature_values(
    features: Sequence[Feature], view: GraphView, seeds: Seeds, scaling: Scaling, threads: int
) -> Array:
    """Return the features of the seeds as float32 [seeds, features], by one source at a time."""
    tables = view.as_layout(TableView).storage
    plan = plan_for(tables, scaling, Reach.of(tables.schema))
    by_source: dict[Source | None, list[int]] = {}
    for number, feature in enumerate(features):
        by_source.setdefault(feature.source if is_indexed(feature) else None, []).append(number)
    starts = range(0, max(len(seeds), 1), _SEEDS_PER_PART)
    parts = [seeds[start : start + _SEEDS_PER_PART] for start in starts]
    values = np.empty((len(features), len(seeds)), np.float32)
    for numbers in by_source.values():
        program = Program.of([features[number] for number in numbers], plan, scaling)
        found = mapped(partial(_computed, program, tables, plan), parts, threads)
        values[numbers] = np.concatenate(list(found)).T
    return values.T


def _computed(program: Program, tables: Tables, plan: Plan, seeds: Seeds) -> Array:
    walks = seeds.walks if isinstance(seeds, Pairs) else None
    return compute(program, tables, past_of(tables, plan), seed_matrix(seeds), walks)
