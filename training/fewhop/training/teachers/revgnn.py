"""RevGNN (Li, Müller, Ghanem and Koltun, 2021), whose training memory does not grow with depth."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch._higher_order_ops import scan
from torch.nn import functional

from fewhop.training.nn.gnn import bagged
from fewhop.training.nn.layers import Dropout, Embedder, mlp
from fewhop.training.teachers.adjacency import Adjacency, is_tracing, reduced

Conv = Literal["gcn", "sage", "gen"]


class RevGnn(Embedder):
    """Each layer splits the channels in two: Y₁ = X₁ + f₁(X₂), and Y₂ = X₂ + f₂(Y₁), so it takes
    two hops. Each f is a LayerNorm, a ReLU, dropout with a mask that all share, and a convolution:

        gcn   W·Σ xⱼ/√(dᵢ·dⱼ), over the neighbours and the node itself
        sage  W·[xᵢ ‖ mean of xⱼ]
        gen   W·(xᵢ + max of ReLU(xⱼ + E·eᵢⱼ)), with edge features e (Li et al., 2020)

    The weights of all f are stacked, so that the export holds one f and a loop.

    A batch of a large graph lacks most edges. With `smoothing`, the layers start from an MLP over
    X, A·X, A²·X and so on, which have no weights, so training can take them from the whole graph.
    """

    def __init__(
        self,
        conv: Conv,
        widths: tuple[int, int, int],
        layers: int,
        dropout: float,
        edges: int = 0,
        smoothing: int = 0,
    ) -> None:
        """`widths` are those of the inputs, the embedding, which is even, and the logits."""
        super().__init__()
        inputs, hidden, classes = widths
        steps, half = 2 * layers, hidden // 2
        read = half * (2 if conv == "sage" else 1)
        self.conv, self.smoothing, self.reversible = conv, smoothing, True
        self.enter = mlp(
            [inputs * (1 + smoothing), *[4 * hidden] * bool(smoothing), hidden], dropout
        )
        # Small enough that the sum of all steps is about as large as the input, at any depth.
        weights = [torch.ones(steps, half), torch.zeros(steps, half), torch.zeros(steps, half)]
        weights.append(torch.randn(steps, half, read) / math.sqrt(read * layers))
        if edges:
            weights.append(torch.randn(steps, half, edges) / math.sqrt(edges))
        self.steps = nn.ParameterList(weights)
        self.dropout = Dropout(dropout)
        self.norm = nn.BatchNorm1d(hidden) if smoothing else nn.LayerNorm(hidden)
        self.head = nn.Linear(hidden, classes)

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        adjacency = Adjacency(inputs)
        x = inputs["smoothed"] if "smoothed" in inputs else self.smoothed(inputs["x"], adjacency)
        a, b = (half.contiguous() for half in self.enter(x).chunk(2, 1))
        mask = self.dropout(torch.ones_like(a)) if self.training else None

        def f(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
            return self._step(x, weights, adjacency, mask)

        if torch.compiler.is_exporting():

            def body(halves: Any, weights: Any) -> Any:
                return (halves[1].clone(), halves[0] + f(halves[1], weights)), weights[0].clone()

            (a, b), _ = scan(body, (a, b), list(self.steps))
        elif is_tracing():
            graph = adjacency.source, adjacency.weight, adjacency.target, adjacency.features
            a, b = _looped(self.conv, a, b, list(self.steps), graph)
        elif self.reversible:
            a, b = _Reversible.apply(f, a, b, *self.steps)  # type: ignore[no-untyped-call]
        else:
            for weights in zip(*self.steps, strict=True):
                a, b = b, a + f(b, weights)
        embedding: Tensor = self.norm(torch.cat([a, b], 1)).index_select(0, inputs["seeds"]).relu()
        return embedding

    def smoothed(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        powers = [x]
        for _ in range(self.smoothing):
            powers.append(adjacency.sum(powers[-1]))
        return torch.cat(powers, 1)

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(embedding))
        return logits

    def _step(
        self, x: Tensor, weights: Sequence[Tensor], adjacency: Adjacency, mask: Tensor | None
    ) -> Tensor:
        x = _activated(x, list(weights))
        x = x if mask is None else x * mask
        if self.conv != "gen":
            return _mixed(self.conv, x, adjacency.sum(x), list(weights))
        parts = adjacency.source, adjacency.weight, adjacency.features
        largest = adjacency.by_block(partial(_largest, x, list(weights)), *parts)
        return _mixed(self.conv, x, adjacency.reduce(largest, "amax"), list(weights))


def _activated(x: Tensor, weights: list[Tensor]) -> Tensor:
    return functional.layer_norm(x, x.shape[1:], weights[0], weights[1]).relu()


def _largest(
    x: Tensor, weights: list[Tensor], source: Tensor, weight: Tensor, edges: Tensor
) -> Tensor:
    """GEN's message from each block."""
    messages = functional.embedding(source, x)
    if len(weights) > 4:
        messages = (messages + functional.linear(edges, weights[4])).relu()
    return (messages * (weight != 0).unsqueeze(2)).amax(1)


def _mixed(conv: str, x: Tensor, passed: Tensor, weights: list[Tensor]) -> Tensor:
    if conv == "sage":
        passed = torch.cat([x, passed], 1)
    elif conv == "gen":
        passed = x + passed
    return functional.linear(passed, weights[3], weights[2])


@torch.jit.script_if_tracing  # type: ignore[untyped-decorator]
def _looped(
    conv: str,
    a: Tensor,
    b: Tensor,
    stacks: list[Tensor],
    graph: tuple[Tensor, Tensor, Tensor, Tensor],
) -> tuple[Tensor, Tensor]:
    """All steps for TorchScript, whose tracer would unroll thousands of them."""
    source, weight, target, edges = graph
    for step in range(stacks[0].shape[0]):
        weights = [stack[step] for stack in stacks]
        x = _activated(b, weights)
        if conv == "gen":
            largest = _largest(x, weights, source, weight, edges)
            passed = reduced(largest, target, x.shape[0], "amax", 0.0)
        else:
            passed = bagged(x, source, weight, target, x.shape[0])
        a, b = b, a + _mixed(conv, x, passed, weights)
    return a, b


class _Reversible(torch.autograd.Function):
    """Repeats (a, b) → (b, a + f(b)), keeps only the last pair, and works backwards from it."""

    @staticmethod
    def forward(context: Any, f: Any, a: Tensor, b: Tensor, *stacks: Tensor) -> Any:
        for weights in zip(*stacks, strict=True):
            a, b = b, f(b, weights).add_(a)
        context.f = f
        context.save_for_backward(a, b, *stacks)
        return a, b

    @staticmethod
    def backward(context: Any, from_a: Tensor, from_b: Tensor) -> Any:
        a, b, *stacks = context.saved_tensors
        gradients = [torch.empty_like(stack) for stack in stacks]
        for step in reversed(range(len(stacks[0]))):
            leaves = [each.detach().requires_grad_() for each in (a, *(s[step] for s in stacks))]
            with torch.enable_grad():
                out = context.f(leaves[0], leaves[1:])
            through, *found = torch.autograd.grad(out, leaves, from_b)
            for gradient, part in zip(gradients, found, strict=True):
                gradient[step] = part
            a, b, from_a, from_b = b - out.detach(), a, from_b, through.add_(from_a)
        return None, from_a, from_b, *gradients
