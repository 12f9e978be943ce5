"""What the encoders of a plain graph have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array


class CsrEncoder(Encoder):
    """An encoder that reads a `CsrView`, in which a seed is a row."""

    layout: ClassVar[type[GraphView]] = CsrView

    def encode(self, view: GraphView, seeds: Seeds, scaling: Scaling) -> Iterator[Inputs]:
        return self.encode_rows(view.as_layout(CsrView), seeds.nodes, scaling)

    @abstractmethod
    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        """Do as `encode` does, for `rows` that are distinct and int32."""
