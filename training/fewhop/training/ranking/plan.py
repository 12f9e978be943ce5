"""The features that every plan of a ranking begins with. The search adds others to them."""

from collections.abc import Iterator, Sequence
from typing import get_args

from fewhop.core.encoders.temporal.features.definitions import Feature, OfWalk, Side
from fewhop.core.schema.tables import Link
from fewhop.training.engine.types import TrainSetup
from fewhop.training.features.candidates import Candidate, Family, candidate
from fewhop.training.features.places import Place, Places
from fewhop.training.features.terms import table_terms
from fewhop.training.ranking.routes import Routes

_MOST_NUMBERS = 2
"""So many of the events' numbers get a mean, as a quantity and a price would."""


def given_features(setup: TrainSetup) -> list[Feature]:
    """Return how often and how lately the pair, the item and the row have had events.

    After those comes what the walks found. The very first is the one that `Ranker` relies on.
    """
    assert setup.pairing
    finder, schema = setup.pairing.finder, setup.data.view.schema
    routes, places = Routes(schema), Places(schema).all

    def place(side: Side, *paths: Sequence[Link]) -> Place:
        by = tuple(tuple(link.name for link in path) for path in paths)
        near = (at for at in places if at.side == side and not at.route)
        return next(at for at in near if at.source and at.source.by == by)

    def counts(at: Place, *horizons: float) -> Iterator[Candidate]:
        for window in (None, *(max(int(each * finder.horizon), 1) for each in horizons)):
            yield candidate(Family(at), "count", window=window)
        yield from (candidate(Family(at), each) for each in ("since_last", "since_first"))

    pair, item = place("both", routes.path, [routes.link]), place("item", [routes.link])
    found = [*counts(pair, 1, 2, 6), *counts(item, 1 / 4, 1, 2)]
    found += counts(place("row", routes.path), 2)
    if len(routes.path) == 2:
        found.append(candidate(Family(place("row", routes.path[1:])), "count"))
    for term in table_terms(setup.data, setup.scaling, pair.table).numbers[:_MOST_NUMBERS]:
        found += (candidate(Family(at, term), "mean") for at in (pair, item))
    features = [each.feature for each in found]
    for number, walk in enumerate(finder.walks):
        for part in get_args(OfWalk):
            name = f"walk({walk.name}): {part}()"
            features.append(Feature(name=name, side="item", aggregate=part, walk=number))
    return features
