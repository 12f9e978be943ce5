"""Turns a ranking's examples into pairs of a row and a candidate, which it wanted or did not."""

import logging
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Examples
from fewhop.core.inference.messages import LISTED
from fewhop.core.inference.ranker import WANTED
from fewhop.core.inference.tasks.base import Goal
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.inference.tasks.ranking import average_precision
from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData, hash_shuffle, seeded_hash
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.precompute import in_one_run, precompute
from fewhop.training.engine.types import Pairing, TrainSetup
from fewhop.training.ranking.more_times import with_more_times
from fewhop.training.ranking.wanted import Wanted

log = logging.getLogger(__name__)
_MOST_TRAINED, _MOST_VALIDATED = 1_200_000, 200_000
"""Examples are taken until they give so many pairs."""
_MOST_EXAMPLES, _PROBES, _AT_ONCE = 200_000, 2_000, 1_000
_FRUITLESS_SHARE = 0.25
"""An example none of whose candidates was wanted teaches no order. Training keeps at most so many
of those for each other one, to learn from them how seldom an item is wanted."""
_FEWEST_HITS = 5


@dataclass(frozen=True, kw_only=True)
class PairData(TrainData):
    """Its examples are pairs, as a task of two classes. Those of one list lie together."""

    starts: Array
    """Where each list's pairs start, and then where the last ends. Those for training lead."""
    sizes: Array
    """How many items each list's row wanted, among its candidates or not."""
    stands_for: Array
    """How many of the task's examples each list stands for."""
    encoded: dict[int, Array] = field(default_factory=dict)
    """The features of all pairs, by the `id` of their plan, for the several networks to share."""

    @property
    def num_train_lists(self) -> int:
        return int(self.starts.searchsorted(len(self.train)))

    def known_logits(self, examples: Array) -> Array:
        """How many of its candidates a row wants has no bearing on their order."""
        hits, lengths = np.add.reduceat(self.codes, self.starts[:-1]), np.diff(self.starts)
        logits = np.log((hits + 0.5) / (lengths - hits + 0.5))
        return np.asarray(logits[self.starts.searchsorted(examples, "right") - 1])

    def valid_score(self, scores: Array) -> float:
        """Return the mean average precision of the lists for validation."""
        starts = self.starts[self.num_train_lists :] - len(self.train)
        lists = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        order = np.lexsort((-scores[:, WANTED], lists))
        places, hits = np.arange(len(lists)) - starts[lists], np.zeros((len(starts) - 1, LISTED))
        is_listed = places < LISTED
        hits[lists[is_listed], places[is_listed]] = self.codes[self.valid][order[is_listed]]
        return float(average_precision(hits, self.sizes[self.num_train_lists :]).mean())


def paired(setup: TrainSetup, finder: CandidateFinder) -> TrainSetup:
    """Return the setup in which the data are the pairs that `finder` gives for the examples."""
    pairing = Pairing(setup.data, finder)
    return replace(setup, data=pairs_of(setup, pairing), pairing=pairing)


def pairs_of(setup: TrainSetup, pairing: Pairing) -> PairData:
    """Return the pairs of the examples for training and for validation."""
    lists = with_more_times(pairing.lists)
    sampler = _Sampler(setup, lists, pairing.finder)
    share = sampler.fruitless_share(lists.train)
    train = sampler.up_to(lists.train, _MOST_TRAINED, share)
    valid = sampler.up_to(lists.valid, _MOST_VALIDATED, 1.0)
    for sample, purpose in ((train, "training"), (valid, "validation")):
        if (hits := int(sample.is_wanted.sum())) < _FEWEST_HITS or hits == len(sample.pairs):
            raise FewhopError(
                f"Of the {len(sample.pairs):,} candidates for {purpose}, {hits:,} were wanted. No "
                "ranking can be learnt from that. Give more events, or change horizon.",
                "too_few_labels",
            )
    (pairs, owners, is_wanted), of_lists = _joined([train, valid]), lists.examples
    assert of_lists.known_at is not None
    examples = Examples(
        task=replace(of_lists.task, kind="classification"),
        seeds=pairs,
        rows=of_lists.rows[owners],
        keys=of_lists.hashes[owners] + pairs.items.view(np.uint64),
        classes=("0", "1"),
        codes=is_wanted.astype(np.int32),
        split=of_lists.split[owners],
        known_at=of_lists.known_at[owners],
    )
    trained, validated = np.split(np.arange(len(pairs), dtype=np.int32), [len(train.pairs)])
    starts = np.union1d(_starts(owners), [len(trained)])
    is_drawn = (np.add.reduceat(is_wanted, starts) == 0) & (starts < len(trained))
    log.info(f"{len(trained):,} pairs train, of which {train.is_wanted.mean():.1%} were wanted")
    return PairData(
        view=lists.view,
        valid_view=lists.valid_view,
        kind=replace(Classification.of(examples, trained, Goal()), metric="map"),
        examples=examples,
        seen=trained,
        train=trained,
        valid=validated,
        starts=np.append(starts, len(pairs)),
        sizes=sampler.wanted.sizes(owners[starts]),
        stands_for=np.where(is_drawn, 1 / share, 1.0),
    )


def pair_features(setup: TrainSetup) -> Array:
    """Return the plan's features for all pairs, as float32 [pairs, features]."""
    data, plan = setup.data, setup.plan
    assert isinstance(data, PairData)
    assert plan
    if id(plan) not in data.encoded:
        encode, pairs = in_one_run(setup, plan, data.view), np.arange(len(data.examples))
        data.encoded[id(plan)] = precompute(setup, encode, pairs)["features"]
    return data.encoded[id(plan)]


class _Sample(NamedTuple):
    pairs: Pairs
    owners: Array
    """The example that each pair is of."""
    is_wanted: Array


class _Sampler:
    """Finds the candidates of examples."""

    def __init__(self, setup: TrainSetup, lists: TrainData, finder: CandidateFinder) -> None:
        self._setup, self._finder = setup, finder
        self._lists, self.wanted = lists, Wanted(lists.view, lists.kind, lists.examples)

    def fruitless_share(self, examples: Array) -> float:
        """Return the share that is kept of the examples that wanted none of their candidates."""
        probes = np.sort(self._shuffled(examples)[:_PROBES])
        _, owners, is_wanted = self._of(probes, 1.0)
        fruitful = max(len(np.unique(owners[is_wanted])), 1)
        return min(_FRUITLESS_SHARE * fruitful / max(len(probes) - fruitful, 1), 1.0)

    def up_to(self, examples: Array, most: int, fruitless_share: float) -> _Sample:
        """Take random ones of the examples, until they have given `most` pairs."""
        shuffled, parts = self._shuffled(examples)[:_MOST_EXAMPLES], list[_Sample]()
        ordered = map(np.sort, chunks(shuffled, _AT_ONCE))
        for part in ahead(lambda some: self._of(some, fruitless_share), ordered):
            parts.append(part)
            if sum(len(each.pairs) for each in parts) >= most:
                break
        return _joined(parts)

    def _shuffled(self, examples: Array) -> Array:
        return hash_shuffle(examples, self._lists.examples.hashes, self._setup.settings.seed)

    def _of(self, examples: Array, fruitless_share: float) -> _Sample:
        lists = self._lists
        pairs, counts = self._finder.find(lists.view, lists.seeds[examples], self._setup.scaling)
        owners = np.repeat(examples, counts)
        is_wanted = self.wanted.among(pairs, owners)
        draws = seeded_hash(lists.examples.hashes[owners], "fruitless") / 2.0**64
        is_kept = np.isin(owners, owners[is_wanted]) | (draws <= fruitless_share)
        return _Sample(pairs[is_kept], owners[is_kept], is_wanted[is_kept])


def _starts(owners: Array) -> Array:
    return np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))


def _joined(parts: list[_Sample]) -> _Sample:
    each_pairs, owners, is_wanted = zip(*parts, strict=True)
    fields = "nodes", "times", "items", "walks"
    pairs = {name: np.concatenate([getattr(each, name) for each in each_pairs]) for name in fields}
    return _Sample(Pairs(**pairs), np.concatenate(owners), np.concatenate(is_wanted))
