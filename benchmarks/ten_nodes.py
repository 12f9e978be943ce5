"""Ten random nodes through the default student, and through its teacher run in several ways.

The student has one thread, and torch has every core. PyG gets its features scaled beforehand.
Its NeighborLoader runs in the environment that peers.py uses, and so needs micromamba.
"""

import warnings
from functools import partial

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch_geometric.utils import k_hop_subgraph

from arguments import folder_parser
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.training.nn.gnn import Gnn
from harness import edge_index, medians, plain_view, race
from peer.sampled import FANOUT, check_teacher, sampled_sage

ROUNDS, BATCHES = 7, 5
WAYS = {
    "plain": "NeighborLoader, then the model",
    "trimmed": "with `trim_to_layer`",
    "tuned": "by hand, with only the rows that are read",
}


class PygTeacher:
    def __init__(self, scorer: Scorer, view: CsrView) -> None:
        model, entry = scorer.models["teacher"], scorer.manifest.models["teacher"]
        settings, self.view, self.layers = entry.settings, view, entry.settings["layers"]
        self.temperature = settings["temperature"]
        hidden = [settings["hidden"]] * (self.layers - 1)
        widths = [model.scaling.width, *hidden, len(scorer.manifest.classes)]
        self.network = Gnn("sage", widths, 0, settings["batch_norm"]).eval()
        self.network.load_state_dict(
            safetensors.torch.load(scorer.release.read(entry.files["weights"]))
        )
        self.x = torch.from_numpy(node_inputs(model.scaling, view, view.live_rows()))
        self.edge_index = torch.from_numpy(edge_index(view))

    def plain(self, rows: np.ndarray) -> Tensor:
        """With PyG alone: k_hop_subgraph, and then the network on that subgraph."""
        seeds = torch.from_numpy(rows).long()
        nodes, edges, positions, _ = k_hop_subgraph(
            seeds, self.layers, self.edge_index, relabel_nodes=True
        )
        x, between = self.x[nodes], [*self.network.between, lambda x: x]
        for layer, after in zip(self.network.layers, between, strict=True):
            x = after(layer.conv(x, edges) + (layer.skip(x) if hasattr(layer, "skip") else 0))
        return (x[positions] / self.temperature).softmax(1)

    def trimmed(self, rows: np.ndarray, fanout: int | None = None) -> Tensor:
        """As a careful team would: a compiled sampler (fewhop's, in place of NeighborLoader),
        sparse products, and in each layer only the rows that the next one reads."""
        hops = SubgraphEncoder(layers=self.layers, weights="mean").unlimited(
            self.view, rows, fanout
        )
        indptr, indices = torch.from_numpy(hops.indptr), torch.from_numpy(hops.indices).long()
        x = self.x.index_select(0, torch.from_numpy(hops.rows))
        steps = zip(self.network.layers, [*self.network.between, torch.nn.Identity()], strict=True)
        for (layer, after), count in zip(steps, hops.within[-2::-1], strict=True):
            ends = indices[: indptr[count]]
            adjacency = torch.sparse_csr_tensor(
                indptr[: count + 1], ends, torch.ones(len(ends)), (count, len(x))
            )
            x = after(layer.conv((x, x[:count]), adjacency))
        return (x / self.temperature).softmax(1)


@torch.inference_mode()
def main() -> None:
    warnings.filterwarnings("ignore", "Sparse")
    given = folder_parser(__doc__).parse_args()
    scorer, view = Scorer(given.folder.current()), plain_view(given.folder)
    check_teacher(scorer)
    teacher, random = PygTeacher(scorer, view), np.random.default_rng(0)
    rounds = random.permutation(view.live_rows())[: ROUNDS * BATCHES * 10].reshape(
        ROUNDS, BATCHES, 10
    )

    served = scorer.models["teacher"].score(view, Seeds(rounds[0, 0]))[0]
    for exact in (teacher.plain, teacher.trimmed):
        np.testing.assert_allclose(exact(rounds[0, 0]), served, atol=1e-4)

    def fewhop(model: str, rows: np.ndarray) -> object:
        request = PredictRequest(nodes=list(map(view.id, rows.tolist())))
        return scorer.predict(view, request, model)

    contestants = {
        f"`{scorer.default}`, from ids to the reply": partial(fewhop, scorer.default),
        "Exact teacher in PyG, sparse and trimmed": teacher.trimmed,
        "Exact teacher as fewhop serves it": partial(fewhop, "teacher"),
        "Sampled SAGE, by hand and on fewhop's sampler": partial(teacher.trimmed, fanout=FANOUT),
    }
    with sampled_sage(scorer, view) as seconds:
        inside: dict[str, list[float]] = {way: [] for way in WAYS}
        theirs = {way: lambda rows, w=way: inside[w].append(seconds(w, rows)) for way in WAYS}
        found = race(contestants | theirs, rounds)
    for way, words in WAYS.items():  # without the pipe to that process
        del found[way]
        found[f"Sampled SAGE in PyG, {words}"] = inside[way][BATCHES:]
    given.page.table("ten-nodes", *medians("Ten nodes", found))


if __name__ == "__main__":
    main()
