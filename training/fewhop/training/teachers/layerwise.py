"""Exact answers of GraphSAGE or GCN on a large graph, one layer at a time and in chunks."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.layouts import CsrView
from fewhop.core.jit import Array
from fewhop.training.engine.parallel import chunks
from fewhop.training.nn.gnn import Gnn, bagged

_CHUNK = 4_096


@torch.no_grad()
def embedded(
    network: Gnn, encoder: SubgraphEncoder, view: CsrView, rows: Array, scaling: Scaling
) -> Iterator[Tensor]:
    """`Gnn.embed` for successive chunks of `rows`. It holds two layers' outputs at a time."""
    device, everyone = next(network.parameters()).device, np.arange(view.rows, dtype=np.int32)
    one_hop = encoder.model_copy(update={"layers": 1})
    x = torch.from_numpy(encoder.with_labels(view, everyone, scaling, rows)).to(device)

    def passed(x: Tensor, part: Array, layer: int) -> tuple[Tensor, Tensor]:
        hops = one_hop.unlimited(view, part)
        starts, source, weight = one_hop.blocks(hops, view)
        target = np.repeat(np.arange(len(part)), np.diff(starts))
        index, *edges = (
            torch.from_numpy(a).to(device) for a in (part, hops.rows[source], weight, target)
        )
        own = x.index_select(0, index)
        if layer == 0:
            own = torch.from_numpy(encoder.own(own.cpu().numpy())).to(device)
        return own, bagged(x, edges[0], edges[1], edges[2], len(part))

    for layer, between in enumerate(network.between):
        out = x.new_empty(view.rows, network.widths[layer + 1])
        for part in chunks(everyone, _CHUNK):
            out[part[0] : part[-1] + 1] = between(network.layers[layer](*passed(x, part, layer)))
        x = out
    for part in chunks(rows, _CHUNK):
        yield torch.cat(passed(x, part, len(network.between)), 1)
