"""One node over HTTP through EPIC, hubs included. Needs wrk."""

import numpy as np

from arguments import folder_parser
from harness import duration, plain_view, serving
from over_http import ROUNDS, percentiles

HUBS, OTHERS = 100, 1_900


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    view, random = plain_view(given.folder), np.random.default_rng(0)
    hubs = np.argsort(view.row_degrees(view.live_rows()))[-HUBS:]
    with serving(given.folder, "--models", "epic") as (port, _):

        def through_epic(*parts: np.ndarray) -> tuple[float, float]:
            ids = map(view.id, random.permutation(np.concatenate(parts)).tolist())
            return percentiles(port, ids, "/v1/models/epic/predict")

        mixed = [through_epic(hubs, random.choice(view.rows, OTHERS)) for _ in range(ROUNDS)]
        alone = [through_epic(hubs) for _ in range(ROUNDS)]
    cases = {"Random, with 5% hubs": mixed, f"The {HUBS} largest hubs": alone}
    given.page.table(
        "epic-hubs",
        ["Nodes asked for", "Median", "p99"],
        ([name, *map(duration, np.median(found, axis=0))] for name, found in cases.items()),
    )


if __name__ == "__main__":
    main()
