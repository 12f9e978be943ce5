"""The limits on a request. Each is set above real use."""

from fewhop.core.errors import FewhopError
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.schema.label_query import MAX_CANDIDATES

MAX_BODY_BYTES = 16 << 20
MAX_INFLATED_BYTES = 2 << 20
MAX_HELD_BYTES = 128 << 20
"""The large bodies of all requests that a worker has yet to answer may take this much."""
MAX_HEADER_SIZE = 65_536
SMALL_BYTES = 64 << 10
"""A body of this size is held without being counted, and parsed on the event loop."""
ARRIVAL_SECONDS = 28
"""A whole request has this long to arrive, and so has a new connection's first byte."""
MAX_NODES = 1_000
MAX_NEIGHBORS = 100_000
MAX_PAIRS = 100_000
"""A request for a ranking may have so many rows times candidates, or rows times `top_k`."""
MAX_ASSUMED_ITEMS = 1_000
MAX_CHANGE_ITEMS = 100_000
MAX_CHANGE_VALUES = 25_000_000
MAX_FIELDS = 200_000
MAX_TABLES = 1_000
MAX_STRING_BYTES = 4 << 20
MAX_KEY_LENGTH = 255
MAX_PAGE = 10_000


def check(count: int, limit: int, what: str) -> None:
    """Refuse a request that has more than `limit` of something."""
    if count > limit:
        raise FewhopError(
            f"The request has {count:,} {what}, and the limit is {limit:,}. Send it in parts.",
            "too_large",
        )


def pairs_per_row(request: PredictRequest) -> int:
    """Return how many items a request has a ranking score for each row, at least."""
    if request.candidates is None:
        return min(request.top_k, MAX_CANDIDATES)
    return len(request.candidates)


def assumes_unbounded_work(request: PredictRequest) -> bool:
    """Say whether a request's own change may cost far more than its size tells.

    What it removes may be a hub. A correction, or a change from an earlier time than the request's,
    goes through the versions that its rows have had since.
    """
    assumed = request.assume
    if assumed is None:
        return False
    reaches_back = assumed.correct or assumed.at not in (None, request.at)
    return bool(assumed.remove_nodes or assumed.remove_rows or reaches_back)
