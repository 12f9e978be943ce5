"""Teachers that are a polynomial in Â = D^-½·(A + I)·D^-½."""

from collections.abc import Mapping

from torch import Tensor, nn

from fewhop.training.nn.layers import Dropout, Embedder
from fewhop.training.teachers.adjacency import Adjacency


class Filter(Embedder):
    """Repeats Z ← (1 − α)·Â·Z + α·H from Z = H, and then classifies linearly.

    With α = 0 and a linear H it is SGC (Wu et al., 2019). With α > 0 and a ReLU it is APPNP
    (Gasteiger, Bojchevski and Günnemann, 2019), whose last linear map commutes with Â.
    """

    def __init__(
        self, widths: tuple[int, int, int], layers: int, dropout: float, teleport: float
    ) -> None:
        super().__init__()
        inputs, hidden, classes = widths
        self.layers, self.teleport = layers, teleport
        self.enter = nn.Sequential(Dropout(dropout), nn.Linear(inputs, hidden))
        if teleport:
            self.enter.extend([nn.ReLU(), Dropout(dropout)])
        self.head = nn.Linear(hidden, classes)

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        adjacency = Adjacency(inputs)
        z: Tensor = self.enter(inputs["x"])
        start = self.teleport * z
        for _ in range(self.layers):
            z = (1 - self.teleport) * adjacency.sum(z) + start
        return z.index_select(0, inputs["seeds"])

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(embedding)
        return logits
