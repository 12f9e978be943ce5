"""Imitates *strangers*: nodes of a community that comes after training, and has no labels yet.

Validation nodes lie among the training nodes, where ids and the labels nearby say much. They say
nothing of a stranger. A model that leans on them must also learn to do without.
"""

from dataclasses import replace

import numpy as np

from fewhop.core.graph.layouts import CsrSnapshot
from fewhop.core.jit import Array, frozen
from fewhop.training.data.augment import without_labels
from fewhop.training.data.communities import communities
from fewhop.training.engine.types import TrainSetup

STRANGER_SHARE = 0.25
"""Strangers are taken to be this share of the nodes that a model will be asked about."""
_FEWEST_COMMUNITIES = 100


class Strangers:
    """Draws whole communities of the training graph, which then stand for those to come."""

    def __init__(self, setup: TrainSetup) -> None:
        random = np.random.default_rng(setup.settings.seed)
        self._communities = communities(setup.data.csr_view.snapshot, _FEWEST_COMMUNITIES, random)

    def drawn(self, random: np.random.Generator) -> Array:
        """Return a mask of the nodes that are strangers this time."""
        mask: Array = random.random(len(self._communities))[self._communities] < STRANGER_SHARE
        return mask


def estranged(snapshot: CsrSnapshot, strangers: Array, random: np.random.Generator) -> CsrSnapshot:
    """Return a graph for encoders, in which the nodes of a mask have new ids and no labels."""
    new = random.integers(2**64, size=snapshot.nodes, dtype=np.uint64)
    hashes = frozen(np.where(strangers, new, snapshot.arrays.hashes))
    renamed = replace(snapshot, arrays=snapshot.arrays._replace(hashes=hashes))
    return without_labels(renamed, strangers)


def signature_flips(width: int, signature: int, random: np.random.Generator) -> Array:
    """Return factors that turn a GNN's `width` inputs into those that other ids would make.

    The first `signature` inputs are linear in random signs, so to negate some is to draw anew.
    """
    flips = np.ones(width, np.float32)
    flips[:signature] = random.choice([-1, 1], signature)
    return flips
