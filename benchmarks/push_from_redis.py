"""What a push would cost if it read the graph from Redis on each request. Needs redis-server.

Redis gets every advantage: it is on loopback, each list holds its neighbours' degrees too, a wave
of the push is one MGET, no list is fetched twice, and the push's own arithmetic is not counted.
"""

from collections import defaultdict

import numpy as np
import redis

from arguments import folder_parser
from fewhop.core.graph.csr.ppr import push, scratch_for
from fewhop.core.graph.layouts import CsrView
from harness import listening, medians, plain_view, race

ALPHA, EPSILON = 0.15, 1e-4


def waves(view: CsrView, degrees: np.ndarray, seed: int) -> list[list[int]]:
    """The nodes whose lists the push first needs in each of its waves."""
    residual, wave, fetched, found = defaultdict(float, {seed: 1.0}), [seed], set(), []
    while wave:
        if new := [row for row in wave if row not in fetched]:
            found.append(new)
            fetched.update(new)
        for row, mass in [(row, residual.pop(row)) for row in wave]:
            for other in view.neighbors(row).tolist():
                residual[other] += (1 - ALPHA) * mass / degrees[row]
        wave = [row for row, mass in residual.items() if mass >= EPSILON * degrees[row]]
    return found


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    view = plain_view(given.folder)
    indptr, indices, *_ = view.snapshot.arrays
    degrees = np.diff(indptr).astype(np.int32)
    lists = np.split(np.stack([indices, degrees[indices]], axis=1), indptr[1:-1])
    seeds = np.random.default_rng(0).integers(view.rows, size=(11, 40)).tolist()
    needs = {seed: waves(view, degrees, seed) for part in seeds for seed in part}
    scratch = scratch_for(view.rows, ALPHA, EPSILON)
    with listening("redis-server", "--bind", "127.0.0.1", "--save", "") as (port, _):
        client = redis.Redis("127.0.0.1", port)
        client.mset({row: neighbors.tobytes() for row, neighbors in enumerate(lists)})
        contestants = {
            "The whole push, on the replica": lambda s: push(
                view.layers, s, ALPHA, EPSILON, scratch
            ),
            "One GET": client.get,
            "Its lists in one MGET, if they were known": lambda s: client.mget(
                np.hstack(needs[s]).tolist()
            ),
            "Its lists, a wave at a time": lambda s: [client.mget(wave) for wave in needs[s]],
        }
        given.page.table("push-from-redis", *medians("One push", race(contestants, seeds)))


if __name__ == "__main__":
    main()
