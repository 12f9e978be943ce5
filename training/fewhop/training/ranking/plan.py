"""The features that every plan of a ranking begins with. The search adds others to them."""

from typing import get_args

from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.features.definitions import Feature, OfWalk, Side
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import Link
from fewhop.training.features.candidates import Family, candidate
from fewhop.training.features.places import Places
from fewhop.training.ranking.routes import Routes


def given_features(schema: GraphSchema, finder: CandidateFinder) -> list[Feature]:
    """Return how often and how lately the pair, the item and the row have had events.

    After those comes what the walks found. The very first is the one that `Ranker` relies on.
    """
    routes, places, horizon = Routes(schema), Places(schema).all, finder.horizon

    def counts(side: Side, paths: list[list[Link]], windows: list[int]) -> list[Feature]:
        by = tuple(tuple(link.name for link in path) for path in paths)
        near = (at for at in places if at.side == side and not at.route and at.source)
        family = Family(next(at for at in near if at.source and at.source.by == by))
        found = [candidate(family, "count", window=each) for each in (None, *windows)]
        return [each.feature for each in (*found, candidate(family, "since_last"))]

    features = [
        *counts("both", [routes.path, [routes.link]], [6 * horizon]),
        *counts("item", [[routes.link]], [max(horizon // 4, 1), horizon]),
        *counts("row", [routes.path], [3 * horizon]),
    ]
    if len(routes.path) == 2:
        features += counts("row", [routes.path[1:]], [])[:1]
    for number, walk in enumerate(finder.walks):
        for part in get_args(OfWalk):
            name = f"walk({walk.name}): {part}()"
            features.append(Feature(name=name, side="item", aggregate=part, walk=number))
    return features
