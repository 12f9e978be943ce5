"""The teacher on NeighborLoader's samples, from the file that PEER_SAGE names. Needs pyg-lib.

As a script, it answers each line such as {"way": "plain", "rows": [4, 2]} with the seconds taken.
"""

import gc
import json
import os
import sys
import time
import warnings

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn.models import GraphSAGE
from torch_geometric.sampler import NodeSamplerInput

warnings.filterwarnings("ignore", "Sparse")


class Sage:
    def __init__(self, saved: dict, fanout: int) -> None:
        self.network = GraphSAGE(**saved["arguments"]).eval()
        self.network.load_state_dict(saved["weights"])
        self.x, self.temperature = saved["x"], saved["temperature"]
        graph = Data(x=self.x, edge_index=saved["edge_index"])
        self.loader = NeighborLoader(graph, [fanout] * self.network.num_layers, is_sorted=True)

    def plain(self, rows: list[int]) -> Tensor:
        """Every layer on the whole sampled subgraph."""
        batch = self.loader(rows)
        return self.network(batch.x, batch.edge_index)[: len(rows)]

    def trimmed(self, rows: list[int]) -> Tensor:
        """Given the counts, GraphSAGE calls trim_to_layer before each layer."""
        batch = self.loader(rows)
        return self.network(
            batch.x,
            batch.edge_index,
            num_sampled_nodes_per_hop=batch.num_sampled_nodes,
            num_sampled_edges_per_hop=batch.num_sampled_edges,
        )[: len(rows)]

    def tuned(self, rows: list[int]) -> Tensor:
        """The loader's sampler alone, sparse products, and only the rows that the next layer
        reads. With trim_to_layer, each layer still computes one hop more than that."""
        network, seeds = self.network, NodeSamplerInput(None, torch.tensor(rows))
        sample = self.loader.node_sampler.sample_from_nodes(seeds)
        counts = np.cumsum(sample.num_sampled_nodes)[-2::-1].tolist()
        indptr = torch.searchsorted(sample.col, torch.arange(counts[0] + 1))
        x = self.x.index_select(0, sample.node)
        for layer, count in enumerate(counts):
            ends = sample.row[: indptr[count]]
            adjacency = torch.sparse_csr_tensor(
                indptr[: count + 1], ends, torch.ones(len(ends)), (count, len(x))
            )
            x = network.convs[layer]((x, x[:count]), adjacency)
            if layer + 1 < len(counts):
                x = network.norms[layer](x).relu_()
        return x

    @torch.inference_mode()
    def scores(self, way: str, rows: list[int]) -> Tensor:
        return (getattr(self, way)(rows) / self.temperature).softmax(1)


def load() -> Sage:
    """Checks first that each way, with no limit on the fan-out, is the exact teacher."""
    saved = torch.load(os.environ["PEER_SAGE"])
    exact = Sage(saved, -1)
    for way in ("plain", "trimmed", "tuned"):
        np.testing.assert_allclose(exact.scores(way, saved["rows"]), saved["scores"], atol=1e-4)
    gc.freeze()  # or each full collection walks torch's modules, and sets the p99
    return Sage(saved, saved["fanout"])


def main() -> None:
    sage = load()
    print("ready", flush=True)
    for asked in map(json.loads, sys.stdin):
        start = time.perf_counter()
        sage.scores(**asked)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
