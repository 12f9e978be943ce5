"""A student and the teacher at three times the rate that each sustains, and a student beside a
saturated teacher. Needs wrk, and two cores or more.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from arguments import folder_parser
from harness import duration, plain_view, serving
from over_http import CONNECTIONS, bodies, new_nodes, stored_nodes
from pages import print_table
from wrk import flat_out, paced

ROUNDS, OVERLOAD, MANY = 3, 3, 10
_TEACHER_CONNECTIONS = 4
_MAX_WAIT = 2


def overloaded(url: str, asked: list[bytes], seconds: int, connections: int) -> list[float]:
    """Capacity is the rate with connections that are never idle, measured just before."""
    capacity = flat_out(url, asked, seconds, connections).rate
    outcome = paced(url, asked, seconds, OVERLOAD * capacity)
    counts = outcome.counts
    assert counts.keys() <= {200, 503}, counts
    shares = [count / seconds / capacity for count in (counts.total(), counts[200])]
    return [capacity, *shares, outcome.percentile(200, 99), outcome.percentile(503, 99)]


def main() -> None:
    given = folder_parser(__doc__, seconds=2).parse_args()
    folder, seconds = given.folder, given.seconds
    view, random = plain_view(folder), np.random.default_rng(0)
    ids = list(stored_nodes(view, random))
    stored = bodies(ids)
    batches = (ids[start : start + MANY] for start in range(0, len(ids), MANY))
    many = [json.dumps({"nodes": batch}).encode() for batch in batches]
    with serving(folder) as (port, pid), ThreadPoolExecutor() as pool:
        student = f"http://127.0.0.1:{port}/v1/predict"
        teacher = f"http://127.0.0.1:{port}/v1/models/teacher/predict"
        cases = {
            "A stored node": stored,
            "A new node": bodies(new_nodes(view, random)),
            f"{MANY} stored nodes": many,
        }
        rounds = [
            [overloaded(student, asked, seconds, CONNECTIONS) for asked in cases.values()]
            for _ in range(ROUNDS)
        ]
        found = dict(zip(cases, np.median(rounds, axis=0), strict=True))
        # Its queue takes seconds to fill, and its nodes differ widely in cost.
        slow = found["The teacher"] = overloaded(teacher, stored, 5 * seconds, _TEACHER_CONNECTIONS)
        given.page.table(
            "overload",
            ["Request", "Capacity", "Offered", "Answered", "p99 of a 200", "p99 of a 503"],
            (
                [name, f"{rate:,.0f}/s", f"{sent:.1f} ×", f"{answered:.0%}", *map(duration, tails)]
                for name, (rate, sent, answered, *tails) in found.items()
            ),
        )
        print(f"Memory afterwards: {psutil.Process(pid).memory_info().rss >> 20} MiB\n")

        medians = []
        for _ in range(ROUNDS):
            time.sleep(_MAX_WAIT + 1)  # until the teacher's queue is empty
            alone = flat_out(student, stored, seconds).median
            flood = pool.submit(paced, teacher, stored, seconds + 1, OVERLOAD * slow[0])
            time.sleep(0.5)
            medians.append((alone, flat_out(student, stored, seconds).median))
            flood.result()
    alone, beside = np.median(medians, axis=0)
    print_table(
        ["The student's median alone", "Beside a saturated teacher", "Ratio"],
        [[duration(alone), duration(beside), f"{beside / alone:.2f}"]],
    )


if __name__ == "__main__":
    main()
