"""Turns a ranking's examples into pairs of a row and a candidate, which it wanted or did not."""

import logging
from dataclasses import replace
from typing import get_args

import numpy as np

from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.features.definitions import Feature, OfWalk
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Examples
from fewhop.core.inference.tasks.base import Goal
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.jit import Array
from fewhop.core.schema.graph import GraphSchema
from fewhop.training.data.splits import TrainData, hash_shuffle, seeded_hash
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.types import Pairing, TrainSetup
from fewhop.training.features.places import Places
from fewhop.training.ranking.routes import Routes
from fewhop.training.ranking.wanted import Wanted

log = logging.getLogger(__name__)
_MISSES_PER_HIT, _ENOUGH_MISSES = 4, 100_000
"""Of the candidates that were not wanted, so many are kept for each that was, or else enough."""
_MOST_TRAINED, _MOST_VALIDATED = 400_000, 100_000
"""Examples are taken until they give so many pairs."""
_MOST_EXAMPLES, _PROBES, _AT_ONCE = 200_000, 2_000, 1_000
_FEWEST_HITS = 5


def paired(setup: TrainSetup, finder: CandidateFinder) -> TrainSetup:
    """Return the setup in which the data are the pairs that `finder` gives for the examples."""
    lists = setup.data
    probes = np.sort(hash_shuffle(lists.train, lists.examples.hashes, "probes")[:_PROBES])
    _, _, is_wanted = _Sampler(setup, Pairing(lists, finder, kept_share=1.0)).of(probes)
    hits, misses = len(lists.train) / len(probes) * np.bincount(~is_wanted, minlength=2)
    kept_share = min(max(_MISSES_PER_HIT * hits, _ENOUGH_MISSES) / max(misses, 1), 1.0)
    pairing = Pairing(lists, finder, kept_share=float(kept_share))
    return replace(setup, data=pairs_of(setup, pairing), pairing=pairing)


def pairs_of(setup: TrainSetup, pairing: Pairing) -> TrainData:
    """Return the pairs for training and for validation, as a task of two classes."""
    lists, sampler = pairing.lists, _Sampler(setup, pairing)
    parts = sampler.up_to(lists.train, _MOST_TRAINED), sampler.up_to(lists.valid, _MOST_VALIDATED)
    for (_, _, is_wanted), purpose in zip(parts, ("training", "validation"), strict=True):
        if (hits := int(is_wanted.sum())) < _FEWEST_HITS or hits == len(is_wanted):
            raise FewhopError(
                f"Of the {len(is_wanted):,} candidates for {purpose}, {hits:,} were wanted, which "
                "is too little to learn a ranking from. Give more events, or raise horizon.",
                "too_few_labels",
            )
    pairs, owners, is_wanted = _joined(list(parts))
    of_lists = lists.examples
    assert of_lists.known_at is not None
    examples = Examples(
        task=replace(of_lists.task, kind="classification"),
        seeds=pairs,
        rows=of_lists.rows[owners],
        keys=sampler.hashes(pairs, owners),
        classes=("0", "1"),
        codes=is_wanted.astype(np.int32),
        split=of_lists.split[owners],
        known_at=of_lists.known_at[owners],
    )
    train, valid = np.split(np.arange(len(pairs), dtype=np.int32), [len(parts[0][0])])
    log.info(f"{len(train):,} pairs train, of which {is_wanted[train].mean():.1%} were wanted")
    kind = Classification.of(examples, train, Goal(metric="average_precision"))
    # The examples that a refresh holds out are its test, so none of these pairs is among them.
    return replace(
        lists,
        kind=kind,
        examples=examples,
        seen=train,
        train=train,
        valid=valid,
        not_distilled=None,
    )


def given_features(schema: GraphSchema, finder: CandidateFinder) -> list[Feature]:
    """Return the features that every plan of a ranking begins with.

    The first counts the row's events that named the item. The others are what the walks found.
    """
    routes = Routes(schema)
    paths = tuple(link.name for link in routes.path), (routes.link.name,)
    place = next(at for at in Places(schema).all if at.side == "both" and at.source.by == paths)
    count = Feature(
        name=f"{place.name}: count()", side="both", aggregate="count", source=place.source
    )
    of_walks = [
        Feature(name=f"walk({walk.name}): {part}()", side="item", aggregate=part, walk=number)
        for number, walk in enumerate(finder.walks)
        for part in get_args(OfWalk)
    ]
    return [count, *of_walks]


_Sample = tuple[Pairs, Array, Array]
"""It has some pairs, the example that each is of, and a mask of those that were wanted."""


class _Sampler:
    """Finds the candidates of examples, and keeps all that were wanted and a share of the rest."""

    def __init__(self, setup: TrainSetup, pairing: Pairing) -> None:
        self._setup, self._pairing, lists = setup, pairing, pairing.lists
        self._lists, self._wanted = lists, Wanted(lists.view, lists.kind, lists.examples)

    def up_to(self, examples: Array, most: int) -> _Sample:
        """Sample random ones of the examples, until they have given `most` pairs."""
        seed = self._setup.settings.seed
        shuffled = hash_shuffle(examples, self._lists.examples.hashes, seed)[:_MOST_EXAMPLES]
        parts: list[_Sample] = []
        for part in ahead(self.of, [np.sort(each) for each in chunks(shuffled, _AT_ONCE)]):
            parts.append(part)
            if sum(len(pairs) for pairs, _, _ in parts) >= most:
                break
        return _joined(parts)

    def of(self, examples: Array) -> _Sample:
        """Sample the pairs of some examples, which are in their order of time."""
        view, scaling, finder = self._lists.view, self._setup.scaling, self._pairing.finder
        pairs, counts = finder.find(view, self._lists.seeds[examples], scaling)
        owners = np.repeat(examples, counts)
        is_wanted = self._wanted.among(pairs, owners)
        draws = seeded_hash(self.hashes(pairs, owners), self._setup.settings.seed) / 2.0**64
        is_kept = is_wanted | (draws < self._pairing.kept_share)
        return pairs[is_kept], owners[is_kept], is_wanted[is_kept]

    def hashes(self, pairs: Pairs, owners: Array) -> Array:
        """Return a hash for each pair, given the example that it is of."""
        return np.asarray(self._lists.examples.hashes[owners] + pairs.items.view(np.uint64))


def _joined(parts: list[_Sample]) -> _Sample:
    each_pairs, owners, is_wanted = zip(*parts, strict=True)
    fields = ("nodes", "times", "items", "walks")
    pairs = {name: np.concatenate([getattr(each, name) for each in each_pairs]) for name in fields}
    return Pairs(**pairs), np.concatenate(owners), np.concatenate(is_wanted)
