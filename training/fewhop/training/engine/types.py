"""What the fitting of a model starts from, and what it gives."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.base import Encoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.files import sha256
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData
from fewhop.training.settings import Section, Settings

_SIGNATURE_VALUES = 1 << 25


@dataclass(frozen=True)
class TrainSetup:
    """What the training of any one model starts from."""

    data: TrainData
    scaling: Scaling
    settings: Settings
    device: torch.device
    checkpoints: Path
    deadline: float = math.inf
    """A model that is not trained by this time of the monotonic clock raises OutOfTime."""
    first: "Fitted | None" = None
    """A refit has no validation examples of its own, and goes by how the first fit ended."""
    plan: FeatureEncoder | None = None
    """On linked tables, this gives the named features that the search has kept."""
    pairing: "Pairing | None" = None
    """In a ranking, `data` has pairs, and this says how they came from the task's examples."""

    def within(self, trial: str) -> "TrainSetup":
        """Return the same setup, with checkpoints apart from those of any other trial."""
        place = self.checkpoints / sha256(trial.encode())[:12]
        place.mkdir(exist_ok=True)
        return replace(self, checkpoints=place)


@dataclass(frozen=True)
class Pairing:
    """How a ranking's examples, each of which wants a list, became pairs of a row and an item."""

    lists: TrainData
    finder: CandidateFinder


@dataclass(frozen=True)
class Fitted:
    """How the training of a network ended, and the calibration of its logits."""

    valid_score: float = 0.0
    """The metric on the validation nodes."""
    temperature: float = 1.0
    """What the logits are divided by, so that confidence matches accuracy on those nodes."""
    epoch: int = 0
    """The epoch whose weights were kept."""
    offsets: tuple[float, ...] = ()
    """What is then added for each class, if anything."""
    parts: Mapping[str, "Part"] = field(default_factory=dict)
    """The members of a blend, by their names."""

    def calibrated(self, logits: Tensor) -> Tensor:
        """Return the logits under the temperature and the offsets."""
        logits = logits / self.temperature
        return logits + torch.tensor(self.offsets, device=logits.device) if self.offsets else logits


class Part(NamedTuple):
    """The weight that one member has in a blend, and how it was trained."""

    share: float
    settings: Section
    fitted: Fitted


@dataclass(frozen=True)
class Trained:
    """A trained model, which is ready to be exported."""

    network: nn.Module
    """It takes the encoder's inputs as one mapping of tensors, and gives logits."""
    encoder: Encoder
    settings: Section
    layers: int | None = None
    """The rounds of message passing, where the network is a GNN."""
    unbounded: Callable[[GraphView, Array], Array] | None = None
    """Its scores if it read every neighbour, where its encoder keeps to a budget."""
    fitted: Fitted = Fitted()


@dataclass(frozen=True)
class Teacher:
    """What students learn from."""

    scores: Callable[[GraphView, Array], Array]
    """This gives [examples, outputs] for some examples in a view, with NaN where it has none."""
    depth: int
    served: Trained | None
    """The model that goes into the release, if it can be served."""
    own: bool
    """Whether it was trained here, and so is known not to have seen the hidden nodes."""
    embeddings: Callable[[GraphView, Array], Array] | None = None
    polynomial: Array | None = None
    """Its coefficients in the normalised adjacency, if it is a filter."""
    tutors: list[Array] = field(default_factory=list)
    """The scores of those that it has taught, which a search then need not train again."""
    weights: Mapping[str, float] | None = None
    """The weight that it and each assistant has in what students learn, once that is chosen."""
    positional: bool = False
    """Whether its scores rest on where a node is, though there are features to fall back on."""

    def remembering(
        self, view: GraphView, examples: Array, given: Array | None = None
    ) -> "Teacher":
        """Return a teacher that scores these very objects only once, or has `given` for them."""
        known = self.scores(view, examples) if given is None else given

        def scores(asked_view: GraphView, asked: Array) -> Array:
            is_known = asked_view is view and asked is examples
            return known if is_known else self.scores(asked_view, asked)

        return replace(self, scores=scores)


class Distil(Protocol):
    """Trains one kind of student."""

    def __call__(self, setup: TrainSetup, teacher: Teacher) -> Trained: ...


def signature_for(setup: TrainSetup) -> int:
    """Return how many random signs of each id a GNN reads in place of the features, if any.

    Where all nodes have the same inputs, a mean over neighbours would tell none from another.
    """
    data = setup.data
    if np.ptp(node_inputs(setup.scaling, data.csr_view, data.train), axis=0).any():
        return 0
    return min(max(_SIGNATURE_VALUES // len(data.seen), 256), 2_048)
