"""Encoders turn a node's surroundings in a view into a network's named input arrays.

Training and serving call the same ones. A manifest names an encoder by `name` and `version`, so an
encoder whose output changes gets a new version, and the old one stays for the releases that use it.
"""

from pydantic import ValidationError

from fewhop.core.encoders.base import Encoder, EncoderSpec
from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.encoders.csr.edge_list import EdgeListEncoder
from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.core.errors import FewhopError, explained

_ENCODERS: dict[tuple[str, int], type[Encoder]] = {
    (kind.name, kind.version): kind
    for kind in (
        BudgetEncoder,
        ContextEncoder,
        EdgeListEncoder,
        EmbeddingEncoder,
        FeatureEncoder,
        HistoryEncoder,
        RegionEncoder,
        SubgraphEncoder,
        TreeEncoder,
    )
}


def load_encoder(spec: EncoderSpec) -> Encoder:
    """Return the encoder that a manifest names, with its parameters."""
    kind = _ENCODERS.get((spec.name, spec.version))
    if kind is None:
        raise FewhopError(
            f'The release needs version {spec.version} of the encoder "{spec.name}", which is '
            "newer than this fewhop. Upgrade fewhop.",
            "newer_format",
        )
    try:
        return kind.model_validate(spec.parameters)
    except ValidationError as error:
        raise FewhopError(f'Encoder "{spec.name}": {explained(error)}.', "damaged") from error
