"""One node over HTTP through EPIC, hubs included, beside its teacher. Needs wrk."""

import time

import numpy as np

from fewhop.client import Client
from harness import duration, first_view, model_folder, serving, table
from over_http import ROUNDS, percentiles

HUBS, OTHERS, TEACHER_REQUESTS = 100, 1_900, 1  # a deep teacher reads one region for any node


def main() -> None:
    folder = model_folder(__doc__)
    view, random = first_view(folder), np.random.default_rng(0)
    hubs = np.argsort(view.row_degrees(view.live_rows()))[-HUBS:]
    with serving(folder) as (port, _):

        def through_epic(*parts: np.ndarray) -> tuple[float, float]:
            ids = map(view.id, random.permutation(np.concatenate(parts)).tolist())
            return percentiles(port, ids, "/v1/models/epic/predict")

        mixed = [through_epic(hubs, random.choice(view.rows, OTHERS)) for _ in range(ROUNDS)]
        alone = [through_epic(hubs) for _ in range(ROUNDS)]
        taught = []
        with Client(f"http://127.0.0.1:{port}", timeout=3600) as client:
            for row in random.choice(view.rows, TEACHER_REQUESTS).tolist():
                start = time.perf_counter()
                client.predict([view.id(row)], "teacher")
                taught.append(time.perf_counter() - start)
    teacher = float(np.median(taught))
    rows = [["The teacher", duration(teacher), "1", "", ""]]
    for name, found in {
        "EPIC, with 5% hubs": mixed,
        f"EPIC, the {HUBS} largest hubs": alone,
    }.items():
        p50, p99 = np.median(found, axis=0)
        rows.append(
            [name, duration(p50), f"{teacher / p50:,.0f}", duration(p99), f"{p99 / p50:.1f}"]
        )
    table(["One request", "Median", "Speed-up", "p99", "p99 / median"], rows)


if __name__ == "__main__":
    main()
