"""Draws the examples that the checks look at, so that their cost does not grow with the labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewhop.core.graph.data import Examples
from fewhop.core.jit import Array
from fewhop.core.schema.labels import NO_LABEL, code_numbers
from fewhop.core.schema.task import Split

FEWEST_ROWS = 10
"""A finding must rest on this many different rows, and so a class needs as many examples."""
_SIZE, _MOST_CLASSES, _BANDS = 6_000, 50, 5


@dataclass(frozen=True, eq=False)
class Cohort:
    """Some of a sample, in which rare classes have more than their share."""

    name: str
    """The examples that it stands for, in a message's words."""
    part: slice
    """Where it lies in the sample."""
    classes: Array
    """The class of each of its examples, numbered from the commonest."""
    weights: Array
    """How many examples each of them stands for."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Examples with labels. Those of its first cohort are in random order."""

    indices: Array
    """The position of each among all the task's examples."""
    cohorts: list[Cohort]


def draw_sample(examples: Examples) -> Sample:
    """Draw a cohort from all labels, and one from each part that a leak may be confined to.

    Draws go by the examples' keys, so the order of rows makes no difference.
    """
    classes = _bands(examples.codes) if examples.task.kind == "regression" else examples.codes
    drawn, cohorts = np.empty(0, np.int64), []
    for name, indices in _populations(examples):
        codes, sizes = np.unique(classes[indices], return_counts=True)
        commonest = np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]
        commonest = commonest[sizes[commonest] >= FEWEST_ROWS]
        if len(commonest) < 2:
            continue
        parts = [
            _lowest(indices[classes[indices] == code], examples.keys, _SIZE // len(commonest))
            for code in codes[commonest]
        ]
        counts = np.array([len(part) for part in parts])
        order = np.random.default_rng(0).permutation(counts.sum())
        own = np.arange(len(parts)).repeat(counts)[order]
        place = slice(len(drawn), len(drawn) + len(own))
        cohorts.append(Cohort(name, place, own, weights=(sizes[commonest] / counts)[own]))
        drawn = np.append(drawn, np.concatenate(parts)[order])
    if not cohorts:  # The checks of times need no classes.
        drawn = _lowest(np.flatnonzero(examples.codes != NO_LABEL), examples.keys, _SIZE)
    return Sample(drawn, cohorts)


def _populations(examples: Examples) -> Iterator[tuple[str, Array]]:
    """Yield all labelled examples, and then those that a report or a refresh would judge by.

    A ranking has none. Its commonest sets of items are a small and odd part of its labels, and a
    column may rightly tell those apart, as a customer's town tells the branch that they visit.
    """
    if examples.task.kind == "ranking":
        return
    labelled = np.flatnonzero(examples.codes != NO_LABEL)
    yield "the examples", labelled
    if examples.task.timed:
        yield "the latest fifth of the examples", labelled[len(labelled) * 4 // 5 :]
    written = labelled[examples.split[labelled] == Split.WRITTEN]
    yield "the examples that changes labelled", written


def _lowest(indices: Array, keys: Array, most: int) -> Array:
    """Return the `most` of `indices` that have the lowest keys, in the order of those."""
    if len(indices) > most:
        indices = indices[np.argpartition(keys[indices], most)[:most]]
    return np.asarray(indices[np.argsort(keys[indices])])


def _bands(codes: Array) -> Array:
    """Sort labels that are numbers into a few classes of about one size."""
    values = code_numbers(codes)
    known = np.sort(values[~np.isnan(values)])
    step = len(known) // _BANDS + 1
    cuts = np.unique(known[step::step])
    # A value that fills the top band by itself has to be cut off from below.
    if len(cuts) and cuts[-1] == known[-1]:
        cuts[-1] = np.nextafter(cuts[-1], np.float32(-np.inf))
    return np.asarray(cuts.searchsorted(values))
