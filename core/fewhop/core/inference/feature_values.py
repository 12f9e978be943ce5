"""The values of a release's named features, for a caller who has a model of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewhop.core.encoders import load_encoder
from fewhop.core.encoders.base import Encoder
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import parsed
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array
from fewhop.core.releases.release import Manifest
from fewhop.core.schema.change import Id, Message, Time


@dataclass(frozen=True)
class FeatureReader:
    """Computes the named features of a plan, and runs no network."""

    encoder: FeatureEncoder
    scaling: Scaling

    @classmethod
    def of(cls, encoder: Encoder, scaling: Scaling) -> Self | None:
        """Return the reader of an encoder's named features, or None if it has none."""
        if not (isinstance(encoder, TableEncoder) and encoder.features):
            return None
        fields = {name: getattr(encoder, name) for name in TableEncoder.model_fields}
        return cls(FeatureEncoder(**fields), scaling)

    @classmethod
    def of_release(cls, manifest: Manifest, model: Model) -> Self:
        """Return the reader of this model's features, or else of another's in its release."""
        if manifest.ranking:
            raise FewhopError(
                "A ranking's features are of a row with an item, so a row alone has none. To see "
                "those behind each item, ask with explain."
            )
        others = (load_encoder(entry.encoder) for entry in manifest.models.values())
        for encoder in (model.encoder, *others):
            if reader := cls.of(encoder, model.scaling):
                return reader
        raise FewhopError(
            f"Release {manifest.release} has no named features. Only linked tables get them. If "
            "an earlier fewhop trained on those, make a new release with fewhop refresh."
        )

    @property
    def names(self) -> list[str]:
        """The names of the features, in the order of the plan."""
        return [feature.name for feature in self.encoder.features]

    def columns(self, view: GraphView, seeds: Seeds) -> dict[str, Array]:
        """Return each feature's values as float32, by its name. A missing one is NaN."""
        runs = [run["features"] for run in self.encoder.encode(view, seeds, self.scaling)]
        values = np.concatenate(runs) if runs else np.empty((0, len(self.names)), np.float32)
        return dict(zip(self.names, values.T, strict=True))


class _Examples(Message):
    nodes: list[Id]
    at: list[Time | None]


def seeds_of(view: TableView, ids: Sequence[object], times: Sequence[object]) -> Seeds:
    """Look up a Python caller's ids, each as of its time. A time of None stands for now."""
    given, present = parsed(_Examples, {"nodes": ids, "at": times}), view.present()
    if len(times) != len(ids):
        raise FewhopError(
            f"at has {len(times):,} times, but nodes has {len(ids):,} ids. Give one time for all, "
            "or one for each."
        )
    moments, nodes = [present if at is None else at for at in given.at], []
    for position, (node_id, at) in enumerate(zip(given.nodes, moments, strict=True)):
        node = view.node(node_id, at=at) or view.node(view.stored_id(node_id), at=at)
        if node is None:
            raise view.unknown_id(node_id, f"nodes[{position}]", "Send its row first.")
        nodes.append(node)
    return view.seeds(nodes, moments)
