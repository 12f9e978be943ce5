"""Searches for a task's plan: it tries thousands of features, and keeps the few that pay."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, islice

import numpy as np
import torch
from scipy.stats import rankdata

from fewhop.core.encoders.temporal.features.definitions import Feature
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.encoders.temporal.features.survey import feature_values
from fewhop.core.jit import Array
from fewhop.core.schema.times import DAY, SECOND
from fewhop.training.data.splits import hash_shuffle
from fewhop.training.data.time_unit import time_unit
from fewhop.training.engine.types import TrainSetup
from fewhop.training.features.added import without_aliases
from fewhop.training.features.boosting import boosted, tree_targets
from fewhop.training.features.candidates import Candidate, Candidates, Family
from fewhop.training.features.choice import Finalists, chosen
from fewhop.training.features.costs import Cost
from fewhop.training.features.places import Place

log = logging.getLogger(__name__)
MOST_TRIED, MOST_VALUES, MOST_PLACES = 1_500, 40_000_000, 300
"""A round of the search reads at most so many features, of as many training examples as give so
many values. They are measured at no more than so many places."""
TIME_BUDGET = 400
"""The features that are kept may cost this much for each hundred, in the units of `costs`."""
MEMORY_BUDGET, MEMORY_SHARE = 48 << 20, 0.4
"""Their indexes may take so many bytes, and this share of what the graph takes."""
_MINUTE, _HOUR = 60 * SECOND, 3_600 * SECOND
_LADDER = (
    *(_MINUTE, 10 * _MINUTE, _HOUR, 3 * _HOUR, 12 * _HOUR),
    *(days * DAY for days in (1, 3, 7, 14, 28, 56, 91, 182, 365, 1_095)),
)
_PROBES, _COMPARED = 512, 4_096
"""Windows are chosen on so many examples, and features are compared with each other on so many."""
_NEAR_COPY = 0.995
_FEWEST_FILLED, _LEAST_GROWTH = 0.02, 1.25
"""A window must have rows for this share of the examples, and so many times the last one's."""
_FEWEST_MOMENTS = 50
"""What is the same for all rows at one time is read only if training has so many times."""
_MOST_SHIFT = 0.42
"""A feature that tells validation's examples from training's, with an AUC this far from a half,
mostly tells the period. What is learnt of it holds in no later one."""
_ROW_IN_RANKING = 0.3
"""A feature of the row is the same for all its items. Trees use it to tell one list from another,
which changes no order, so its gain counts only by this share."""
_TARGETS, _CARRIED = 4, 250
_ROUNDS, _LEAVES = (150, 400), (6, 24)
"""The more examples there are, the more and the larger are the trees, within these bounds."""
_NOTHING_ELSE = Feature(name="age()", aggregate="age")
"""A network needs an input, even where no feature tells anything."""
_TREES = {
    "learning_rate": 0.08,
    "extra_trees": True,
    "max_bin": 31,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "lambda_l2": 10.0,
}
"""Small trees with random thresholds gain little from noise, so they choose features that last."""


def find_plan(setup: TrainSetup, given: Sequence[Feature] = ()) -> FeatureEncoder:
    """Return the encoder of the `given` features, those that the user adds, and those it finds.

    The first round tries a few members of each family, the nearest places first. The second tries
    all members of the families that did best. The third weighs only the finalists, so that the
    gain of a feature is no longer divided among its many near copies.
    """
    search, settings = _Search(setup, given), setup.settings.features
    names = without_aliases(settings.add, setup.data.view.snapshot)
    given_names = {feature.name for feature in given}
    added = [search.candidates.named(name) for name in names if name not in given_names]
    first = search.gains(search.first_round())
    second = search.gains([*islice(first, _CARRIED), *search.second_round(first)])
    finalists = max(_CARRIED, 2 * settings.most)
    gains = search.gains([*added, *islice(first, finalists), *islice(second, finalists)])
    found = search.affordable({each: gains[each] for each in gains if each not in added})
    plan = tuple(dict.fromkeys([*given, *(each.feature for each in added), *found]))
    plan = plan or (_NOTHING_ELSE,)
    log.info(f"Of {len(search.tried):,} features, {len(plan)} are kept")
    return FeatureEncoder.fitted(time_unit(setup.data), plan, setup.data.view)


class _Search:
    """The examples that a search reads, and what it has found out about the places."""

    def __init__(self, setup: TrainSetup, given: Sequence[Feature]) -> None:
        data, self._setup, self._given = setup.data, setup, given
        self.candidates, self.tried = Candidates(data, setup.scaling), set[str]()
        self._shuffled = hash_shuffle(data.train, data.examples.hashes, setup.settings.seed)
        self._probes, self._compared = self._shuffled[:_PROBES], self._shuffled[:_COMPARED]
        self._times = np.asarray(data.seeds[data.train].times)
        self._has_many_moments = len(np.unique(self._times)) >= _FEWEST_MOMENTS
        self._ladder = sorted({*_LADDER, *_horizon(setup)})
        self._windows = self._probed(self.candidates.places.all[:MOST_PLACES])

    def first_round(self) -> list[Candidate]:
        found: list[Candidate] = []
        for place, windows in self._windows.items():
            for family in self.candidates.families(place):
                found += self.candidates.first(family, windows)
            if len(found) >= 2 * MOST_TRIED:
                break
        return found

    def second_round(self, gains: dict[Candidate, float]) -> Iterable[Candidate]:
        by_family = defaultdict[Family, float](float)
        for candidate, gain in gains.items():
            by_family[candidate.family] += gain
        found: list[Candidate] = []
        for family in sorted(by_family, key=by_family.__getitem__, reverse=True):
            windows = self._windows[family.place]
            found += self.candidates.every(family, windows)
            for relative in self.candidates.relatives(family):
                found += self.candidates.first(relative, windows)
            if len(found) >= MOST_TRIED:
                break
        return found

    def gains(self, candidates: Sequence[Candidate]) -> dict[Candidate, float]:
        """Return each one's share of what boosted trees gain, the most first and none with 0.

        The trees have the given features too, so no other gains by what those say already.
        """
        by_name = {each.feature.name: each for each in candidates}
        distinct = [each for each in by_name.values() if each.feature not in self._given]
        self.tried |= {each.feature.name for each in distinct}
        usable = self._varied(distinct)[:MOST_TRIED]
        data, most = self._setup.data, MOST_VALUES // max(len(usable), _CARRIED)
        examples = np.sort(self._shuffled[:most])
        values = self._values([*(each.feature for each in usable), *self._given], examples)
        targets = tree_targets(data, examples, data.valid[:0], _TARGETS)
        rounds = int(np.clip(len(examples) // 150, *_ROUNDS))
        total = np.zeros(len(usable))
        parameters = _TREES | {
            "objective": targets.objective,
            "seed": self._setup.settings.seed % 2**31,
            "num_leaves": int(np.clip(len(values) // 2_500, *_LEAVES)),
            "min_data_in_leaf": int(np.clip(len(values) // 200, 2, 100)),
            "feature_fraction": float(np.clip(100 / max(len(usable), 1), 0.1, 0.5)),
        }
        for labels in targets.train.T if usable else ():
            booster = boosted(values, labels, parameters, rounds, start=data.known_logits(examples))
            total += booster.feature_importance("gain")[: len(usable)]
        if self._setup.pairing:
            total *= [_ROW_IN_RANKING if each.feature.side == "row" else 1 for each in usable]
        order = np.argsort(-total, kind="stable")
        return {usable[index]: total[index] / total.sum() for index in order if total[index] > 0}

    def affordable(self, gains: dict[Candidate, float]) -> list[Feature]:
        """Return the features that are kept, within the budgets."""
        most, features = self._setup.settings.features.most, [each.feature for each in gains]
        graph_bytes = sum(part.nbytes for part in self._setup.data.view.snapshot.parts().values())
        budget = Cost(TIME_BUDGET * max(most / 100, 1), MEMORY_BUDGET + MEMORY_SHARE * graph_bytes)
        ranks = _unit_ranks(self._values(features, self._compared))
        finalists = Finalists(features, list(gains.values()), ranks.T @ ranks)
        return chosen(finalists, most, budget, lambda table: self.candidates.terms(table).rows)

    def _probed(self, places: Sequence[Place]) -> dict[Place, list[int]]:
        """Return the places that are worth trying, each with the windows that suit it."""
        with_rows = [each for each in places if each.source]
        probes = [
            Feature(
                side=at.side,
                route=at.route,
                aggregate="count",
                source=at.source,
                pair=at.pair,
                window=window,
            )
            for at in with_rows
            for window in (*self._ladder, None)
        ]
        values = np.nan_to_num(self._values(probes, self._probes)).T
        by_place = values.reshape(len(with_rows), len(self._ladder) + 1, len(self._probes))
        counts, found = dict(zip(with_rows, by_place, strict=True)), dict[Place, list[int]]()
        for place in places:
            if place.source is None:
                found[place] = []
            elif counts[place].any() and (place.source.by or self._has_many_moments):
                found[place] = _telling_windows(self._ladder, counts[place])
        return found

    def _varied(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Leave out the constant, near copies of earlier ones, and those that tell the period."""
        data, count = self._setup.data, len(self._compared)
        later = data.valid[:: len(data.valid) // _PROBES + 1]
        examples = np.concatenate([self._compared, later])
        values = self._values([each.feature for each in candidates], examples)
        ranks = _unit_ranks(values[:count])
        is_kept = ranks.any(0)
        if data.examples.task.timed and len(later):
            is_kept &= np.abs(_share_above(values[count:], values[:count]) - 0.5) < _MOST_SHIFT
        is_kept &= np.array([self._suits_calendar(each.feature) for each in candidates], bool)
        are_copies = np.abs(ranks.T @ ranks) > _NEAR_COPY
        for number in np.flatnonzero(is_kept):
            is_kept[number] = not (are_copies[number, :number] & is_kept[:number]).any()
        return list(compress(candidates, is_kept))

    def _suits_calendar(self, feature: Feature) -> bool:
        """A part of the calendar can be learnt only from many times, over several of its cycles."""
        cycle = {"hour": DAY, "weekday": 7 * DAY, "day_of_year": 365 * DAY}.get(feature.aggregate)
        return cycle is None or (self._has_many_moments and np.ptp(self._times) >= 3 * cycle)

    def _values(self, features: Sequence[Feature], examples: Array) -> Array:
        data, threads = self._setup.data, torch.get_num_threads()
        return feature_values(
            features, data.view, data.seeds[examples], self._setup.scaling, threads
        )


def _unit_ranks(values: Array) -> Array:
    """Return columns whose products are the rank correlations of those of `values`.

    A missing value ranks first, and a constant column gives zeros.
    """
    ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0).astype(np.float32)
    ranks -= (len(ranks) + 1) / 2
    return np.asarray(ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9))


def _share_above(later: Array, earlier: Array) -> Array:
    """Return, for each column, the chance that a value of `later` is above one of `earlier`."""
    ranks = rankdata(np.nan_to_num(np.concatenate([later, earlier]), nan=-np.inf), axis=0)
    return np.asarray((ranks[: len(later)].mean(0) - (len(later) + 1) / 2) / len(earlier))


def _horizon(setup: TrainSetup) -> list[int]:
    """Return the time that a label takes to become known, if that is a whole number of hours."""
    unit = time_unit(setup.data)
    return [unit] if unit % _HOUR == 0 else []


def _telling_windows(ladder: Sequence[int], counts: Array) -> list[int]:
    """Return the windows that differ from each other, given some examples' counts in each.

    The last line of `counts` is for all time.
    """
    windows, reached, whole = [], 0.0, counts[-1]
    for window, found in zip(ladder, counts, strict=False):
        size, is_filled = np.expm1(np.log1p(found).mean()), (found > 0).mean() >= _FEWEST_FILLED
        is_part = (found < whole).sum() >= (whole > 0).sum() / 4
        if is_filled and is_part and size >= _LEAST_GROWTH * reached:
            windows.append(window)
            reached = size
    return windows
