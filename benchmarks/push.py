"""The forward push against PyG's get_ppr, at the same α and ε, on one thread."""

import numba
import numpy as np
import torch
from torch_geometric.utils import ppr

from arguments import folder_parser
from fewhop.core.graph.csr.ppr import push, scratch_for
from fewhop.core.jit import kernel
from harness import duration, edge_index, plain_view, race

ALPHA, SEEDS, ROUNDS = 0.15, 500, 9


@kernel
def push_each(graph, seeds, epsilon, scratch, rows, estimates, counts) -> None:
    """Like get_ppr's kernel, it takes many seeds in one call, and keeps what each gives."""
    for index in range(len(seeds)):
        counts[index] = touched = push(graph, seeds[index], ALPHA, epsilon, scratch)
        for slot in range(touched):
            rows[index, slot], estimates[index, slot] = scratch.rows[slot], scratch.estimate[slot]


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    view = plain_view(given.folder)
    numba.set_num_threads(1)
    # get_ppr sorts the whole graph on each call. That is left out: only its kernel is timed.
    ppr.get_ppr(torch.from_numpy(edge_index(view)), target=torch.tensor([0]))
    indptr, indices = (np.array(array, np.int64) for array in view.snapshot.arrays[:2])

    def compare(epsilon: float) -> list[str]:
        scratch = scratch_for(view.rows, ALPHA, epsilon)
        rows, estimates = (np.empty((SEEDS, len(scratch.rows)), t) for t in (np.int32, np.float32))

        def ours(seeds: np.ndarray) -> np.ndarray:
            counts = np.empty(len(seeds), np.int64)
            push_each(view.layers, seeds, epsilon, scratch, rows, estimates, counts)
            return counts

        def theirs(seeds: np.ndarray) -> tuple[list[list[int]], list[list[float]]]:
            return ppr._get_ppr_numba(indptr, indices, ALPHA, epsilon, seeds)

        rounds = np.random.default_rng(0).integers(view.rows, size=(ROUNDS, 1, SEEDS))
        seconds = race({"ours": ours, "theirs": theirs}, rounds)
        fast, slow = (np.median(values) / SEEDS for values in seconds.values())
        our_mass = (
            sum(e[:n].sum() for e, n in zip(estimates, ours(rounds[0, 0]), strict=True)) / SEEDS
        )
        their_mass = sum(map(sum, theirs(rounds[0, 0])[1])) / SEEDS
        masses = f"{our_mass:.3f}, {their_mass:.3f}"
        return [f"{epsilon:.0e}", duration(fast), duration(slow), f"{slow / fast:.1f}", masses]

    header = ["ε", "fewhop", "`get_ppr`", "Ratio", "Mass that each settles"]
    given.page.table("push", header, [compare(epsilon) for epsilon in (1e-3, 1e-4, 1e-5)])


if __name__ == "__main__":
    main()
