"""Graph attention (Veličković et al., 2018), with the parameters of PyG's layer."""

from collections.abc import Mapping
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv

from fewhop.training.nn.layers import Dropout, Embedder
from fewhop.training.teachers.adjacency import Adjacency

HEADS = 4
_NEVER = -1e30


class Gat(Embedder):
    """Each layer is ELU(attention over a node and its neighbours + a linear skip)."""

    def __init__(self, widths: tuple[int, int, int], layers: int, dropout: float) -> None:
        super().__init__()
        inputs, hidden, classes = widths
        self.layers = nn.ModuleList(
            GATConv(first, second // HEADS, HEADS, residual=True)
            for first, second in pairwise([inputs, *[hidden] * layers])
        )
        self.dropout, self.head = Dropout(dropout), nn.Linear(hidden, classes)

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        x, adjacency = inputs["x"], Adjacency(inputs)
        for layer in self.layers:
            x = functional.elu(_attend(layer, self.dropout(x), adjacency))
        return x.index_select(0, inputs["seeds"])

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(embedding))
        return logits


def _attend(layer: GATConv, x: Tensor, adjacency: Adjacency) -> Tensor:
    """Σ softmaxⱼ(LeakyReLU(aᵀ·[W·xᵢ ‖ W·xⱼ]))·W·xⱼ for each head."""

    def at_targets(values: Tensor) -> Tensor:
        return values.index_select(0, adjacency.target).unsqueeze(1)

    def weighed(source: Tensor, shares: Tensor) -> Tensor:
        gathered: Tensor = functional.embedding(source, values).unflatten(2, (HEADS, -1))
        return (gathered * shares.unsqueeze(3)).sum(1).flatten(1)

    values = layer.lin(x)
    heads = values.unflatten(1, (HEADS, -1))
    own, other = ((heads * a).sum(2) for a in (layer.att_dst, layer.att_src))
    logits = functional.leaky_relu(
        functional.embedding(adjacency.source, other) + at_targets(own), layer.negative_slope
    )
    logits = logits.masked_fill((adjacency.weight == 0).unsqueeze(2), _NEVER)
    shares = (logits - at_targets(adjacency.reduce(logits.detach().amax(1), "amax", _NEVER))).exp()
    shares = shares / at_targets(adjacency.reduce(shares.sum(1), "sum"))
    messages = adjacency.by_block(weighed, adjacency.source, shares)
    out: Tensor = adjacency.reduce(messages, "sum") + layer.res(x) + layer.bias
    return out
