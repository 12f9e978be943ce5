"""Measures a ranking for its report: against all items, and against repeats and new ones apart."""

from collections.abc import Mapping

import numpy as np

from fewhop.core.graph.data import NO_ROW, find_keys
from fewhop.core.inference.ranker import Ranker
from fewhop.core.inference.tasks.ranking import Ranking, list_scores
from fewhop.core.jit import Array
from fewhop.core.releases.report import RankingReport, RankingScores, Reached
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import members
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.splits import EvalData
from fewhop.training.engine.parallel import chunks
from fewhop.training.ranking.baselines import Baselines
from fewhop.training.ranking.wanted import Wanted

_TUNED_TIMES = 12
"""The baselines are tuned on the validation examples of so many times, the latest."""


def ranking_report(data: EvalData, ranker: Ranker, chosen: Mapping[str, Array]) -> RankingReport:
    """Return the figures of the examples `data.judged`, given what each model has `chosen`."""
    times = np.asarray(data.seeds[data.valid].times)
    valid = data.valid[times >= np.unique(times)[-_TUNED_TIMES:][0]]
    with Sandbox() as sandbox:
        baselines = Baselines(data, np.union1d(valid, data.judged), sandbox)
    judge = _Judge(data, baselines)
    return RankingReport(
        models={name: judge.scores(lists) for name, lists in chosen.items()},
        baselines={
            name: judge.scores(lists)
            for name, lists in baselines.chosen(valid, data.judged).items()
        },
        candidates=ranker.finder.most,
        reached=judge.reached(ranker),
        walks=[walk.name for walk in ranker.finder.walks],
    )


class _Judge:
    """Knows which of the judged examples' items are repeats. An example goes by its line there."""

    def __init__(self, data: EvalData, baselines: Baselines) -> None:
        assert isinstance(data.kind, Ranking)
        self._data, self._kind, self._baselines = data, data.kind, baselines
        self._truth = data.truth(data.judged)
        self._sizes = data.kind.sizes(self._truth)
        labels = (data.kind.labels[code] for code in self._truth[:, 0].tolist())
        wanted = hash_ids([item for label in labels for item in members(label)])
        lines = np.repeat(np.arange(len(self._sizes)), self._sizes)
        is_repeat = self._had(lines, find_keys(baselines.item_hashes, wanted))
        self._repeats = np.bincount(lines[is_repeat], minlength=len(self._sizes))

    def scores(self, lists: Array) -> RankingScores:
        """Score lists of ten. An item of the other sort keeps its place, and counts as a miss."""
        hits = self._kind.hits(lists, self._truth)
        repeats = hits.copy()
        repeats[hits] = self._had(
            hits.nonzero()[0], find_keys(self._baselines.item_hashes, lists[hits])
        )
        return RankingScores(
            all=list_scores(hits, self._sizes),
            repeats=list_scores(repeats, self._repeats),
            new=list_scores(hits & ~repeats, self._sizes - self._repeats),
        )

    def reached(self, ranker: Ranker) -> Reached:
        """Measure the share of each example's items that are among its candidates."""
        data, found = self._data, []
        wanted = Wanted(data.view, data.kind, data.examples)
        for part in chunks(np.arange(len(data.judged))):
            seeds = data.seeds[data.judged[part]]
            pairs, counts = ranker.finder.find(data.view, seeds, ranker.scaling)
            lines = np.repeat(part, counts)
            is_wanted = wanted.among(pairs, data.judged[lines])
            found.append((lines[is_wanted], pairs.items[is_wanted]))
        lines, keys = map(np.concatenate, zip(*found, strict=True))
        table = data.view.snapshot.table(ranker.finder.items)
        is_repeat = self._had(lines, find_keys(table.keys.view(np.int64), keys))

        def share(counted: Array, sizes: Array) -> float | None:
            hits = np.bincount(counted, minlength=len(sizes))
            return float((hits[sizes > 0] / sizes[sizes > 0]).mean()) if sizes.any() else None

        return Reached(
            all=share(lines, self._sizes),
            repeats=share(lines[is_repeat], self._repeats),
            new=share(lines[~is_repeat], self._sizes - self._repeats),
        )

    def _had(self, lines: Array, items: Array) -> Array:
        assert (items != NO_ROW).all()
        examples = self._data.judged[lines]
        rows, positions = self._data.examples.rows[examples], self._baselines.positions(examples)
        return self._baselines.history.had(rows, items, positions)
