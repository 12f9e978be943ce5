"""Chooses the walks that find a ranking's candidates, by what they find of the training labels."""

import logging
from collections.abc import Sequence

import numpy as np

from fewhop.core.encoders.temporal.candidates.definitions import PLACES, ItemWalk
from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.pairs import Pairs
from fewhop.core.jit import Array
from fewhop.training.engine.types import TrainSetup
from fewhop.training.ranking.routes import Routes
from fewhop.training.ranking.wanted import Wanted

log = logging.getLogger(__name__)
_EXAMPLES = 3_000
"""The walks are tried on so many of the latest training examples."""
_FINALISTS, _MOST_ADDED = 6, 3
_LEAST_GAIN = 1.02
"""A walk costs time in every request, so it is added only if it multiplies the reach by this."""
_DOUBLINGS = PLACES.bit_length()


def fit_finder(setup: TrainSetup) -> CandidateFinder:
    """Return the finder with the usual walks, and any others that clearly add to their reach."""
    trials = _Trials(setup)
    walks = [trials.with_chances(walk) for walk in trials.routes.usual()]
    others = sorted(map(trials.with_chances, trials.routes.others()), key=_promise, reverse=True)
    others, reach = others[:_FINALISTS], trials.reach(walks)
    for _ in range(min(_MOST_ADDED, len(others))):
        reaches = [trials.reach([*walks, other]) for other in others]
        if max(reaches) <= _LEAST_GAIN * reach:
            break
        walks.append(others.pop(int(np.argmax(reaches))))
        reach = max(reaches)
    names = "; ".join(walk.name for walk in walks)
    log.info(f"The candidates reach {reach:.1%} of the training items, by these walks: {names}")
    return trials.finder(walks, setup.settings.ranking.candidates)


def _promise(walk: ItemWalk) -> float:
    return sum(walk.chances)


class _Trials:
    """Runs walks for some training examples."""

    def __init__(self, setup: TrainSetup) -> None:
        data, self._setup = setup.data, setup
        self.routes, self._examples = Routes(data.view.schema), data.train[-_EXAMPLES:]
        self._wanted = Wanted(data.view, data.kind, data.examples)
        self._sizes = self._wanted.sizes(self._examples)

    def finder(self, walks: Sequence[ItemWalk], most: int) -> CandidateFinder:
        schema = self._setup.data.view.schema
        query = schema.task().query
        assert query is not None
        return CandidateFinder(
            items=self.routes.link.parent,
            link=self.routes.link.name,
            horizon=query.horizon,
            only_new=query.only_new,
            most=most,
            walks=tuple(walks),
            tables=tuple(schema.tables),
            links=tuple(link.name for link in schema.links),
        )

    def with_chances(self, walk: ItemWalk) -> ItemWalk:
        """Measure how often the item at each place of a walk was wanted.

        Any walk but the first counts only the items that the row has not had lately. Otherwise
        those, which it finds again, would make its new ones seem likelier than they are.
        """
        past = self.routes.usual()[0]
        pairs, _, is_wanted = self._found([past] if walk == past else [past, walk], 2 * PLACES)
        places = pairs.walks[:, -1]
        counts = ~np.isnan(places) & (np.isnan(pairs.walks[:, 1]) | (walk == past))
        doublings = np.rint(np.log2(1 + places[counts])).astype(int)
        hits = np.bincount(doublings, is_wanted[counts], _DOUBLINGS)
        # A place that is seldom filled proves little, so it counts as if a few more had missed.
        chances = (hits + 0.01) / (np.bincount(doublings, minlength=_DOUBLINGS) + 20)
        descending = np.maximum.accumulate(chances[::-1])[::-1] * 0.99 ** np.arange(_DOUBLINGS)
        return walk.model_copy(update={"chances": tuple(float(f"{x:.3g}") for x in descending)})

    def reach(self, walks: Sequence[ItemWalk]) -> float:
        """Return the mean share of an example's items that are among its candidates."""
        _, owners, is_wanted = self._found(walks, self._setup.settings.ranking.candidates)
        return float((np.bincount(owners, is_wanted, len(self._sizes)) / self._sizes).mean())

    def _found(self, walks: Sequence[ItemWalk], most: int) -> tuple[Pairs, Array, Array]:
        """Return the pairs, the position of each one's example, and a mask of the wanted."""
        data, finder = self._setup.data, self.finder(walks, most)
        pairs, counts = finder.find(data.view, data.seeds[self._examples], self._setup.scaling)
        owners = np.repeat(np.arange(len(counts)), counts)
        return pairs, owners, self._wanted.among(pairs, self._examples[owners])
