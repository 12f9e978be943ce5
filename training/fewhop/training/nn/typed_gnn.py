"""GraphSAGE over the tree encoder's inputs, with weights for each table and each relation."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.training.nn.gnn import pool
from fewhop.training.nn.layers import Bounded, Dropout, Embedder
from fewhop.training.nn.ranks import Ranked


class TypedGnn(Embedder):
    """After Fey et al. (2024). From the leaves up, h = ReLU(W·h₁ + Σᵣ Wᵣ·mean of h over the rows
    that hang from it by relation r), where h₁ is the first layer's output, which is its table's."""

    def __init__(
        self, encoder: TreeEncoder, sample: Inputs, hidden: int, outputs: int, dropout: float
    ) -> None:
        super().__init__()
        paths = encoder.paths
        self.history = nn.Sequential(
            Bounded(sample["history"]), Dropout(dropout), nn.Linear(encoder.history, hidden)
        )
        ranked = Ranked(sample["features"])
        self.features = nn.Sequential(ranked, Dropout(dropout), nn.Linear(ranked.width, hidden))
        self.bounded = nn.ModuleList(Bounded(sample[f"x_{at}"]) for at in range(len(paths)))
        self.kinds = [f"{path.table}_{path.width}" for path in paths]
        self.below = [
            [n for n, each in enumerate(paths) if each.above == at] for at in range(len(paths))
        ]
        self.first = nn.ModuleDict(
            {
                kind: nn.Linear(path.width, hidden)
                for kind, path in zip(self.kinds, paths, strict=True)
            }
        )
        self.later = nn.ModuleDict(
            {
                str(at): nn.Linear(hidden * (1 + len(below)), hidden)
                for at, below in enumerate(self.below)
                if below
            }
        )
        self.norm, self.dropout = nn.LayerNorm(hidden), Dropout(dropout)
        self.head = nn.Linear(hidden, outputs)

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        embedding: Tensor = self.norm(self._hidden(inputs, 0))
        return embedding

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(embedding))
        return logits

    def _hidden(self, inputs: Mapping[str, Tensor], path: int) -> Tensor:
        own: Tensor = self.first[self.kinds[path]](self.bounded[path](inputs[f"x_{path}"]))
        if path == 0:
            own = own + self.history(inputs["history"]) + self.features(inputs["features"])
        own = own.relu()
        if not self.below[path]:
            return own
        parts = [own]
        for number in self.below[path]:
            weight, above = inputs[f"weight_{number}"], inputs[f"above_{number}"]
            each = torch.arange(weight.shape[0], dtype=torch.int32, device=weight.device)
            below = self._hidden(inputs, number)
            parts.append(pool(below, each[:, None], weight[:, None], above, own.shape[0]))
        joined = torch.cat(parts, 1) if path else self.dropout(torch.cat(parts, 1))
        hidden: Tensor = own + self.later[str(path)](joined).relu()
        return hidden
