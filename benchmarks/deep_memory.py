"""The memory of one training step of RevGNN by depth, beside ordinary backpropagation."""

# What still grows with depth is the weights, and Adam's copies of them.

import multiprocessing
import resource
import sys

from arguments import parser_of

DEPTHS, ORDINARY = (28, 112, 1001), (28, 112)
MIB = 2**20 if sys.platform == "darwin" else 2**10


def step(dataset: str, layers: int, reversible: bool) -> tuple[float, float]:
    """In a new process: the MiB by which its peak rises, and those that are due to the weights."""
    import torch

    from fewhop.core.encoders.csr.region import RegionEncoder
    from fewhop.training import Dataset
    from fewhop.training.data.scaling import fit_scaling
    from fewhop.training.data.splits import make_splits
    from fewhop.training.nn.layers import tensors
    from fewhop.training.teachers.revgnn import RevGnn

    data, _ = make_splits(Dataset.load(dataset).snapshot, "transductive", 0)
    encoder = RegionEncoder(layers=1, weights="mean")
    hops = encoder.unlimited(data.csr_view, data.seen)
    inputs = tensors(encoder.inputs(data.csr_view, hops, fit_scaling(data)), torch.device("cpu"))
    widths = inputs["x"].shape[1], 64, len(data.kind.classes)
    torch.optim.Adam([torch.zeros(1)]).step()  # which imports much
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    network = RevGnn("sage", widths, layers, 0.3)
    network.reversible = reversible
    optimizer = torch.optim.Adam(network.parameters())
    for _ in range(2):  # the second has the optimizer's state beside it
        optimizer.zero_grad()
        network(inputs).square().mean().backward()
        optimizer.step()
    rise = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / MIB
    return rise, 4 * sum(weight.nbytes for weight in network.parameters()) / 2**20


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("dataset", nargs="?", default="demo")
    given, rows = parser.parse_args(), []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for layers in DEPTHS:
            rise, weights = pool.apply(step, (given.dataset, layers, True))
            ordinary = "Not run"
            if layers in ORDINARY:
                ordinary = f"{pool.apply(step, (given.dataset, layers, False))[0]:,.0f} MiB"
            rows.append([f"{layers:,}", f"{rise:,.0f} MiB", f"{weights:,.0f} MiB", ordinary])
    of_that = "Of that, weights, gradients and Adam's state"
    header = ["Layers", "Reversible", of_that, "Ordinary backpropagation"]
    given.page.table("deep-memory", header, rows)


if __name__ == "__main__":
    main()
