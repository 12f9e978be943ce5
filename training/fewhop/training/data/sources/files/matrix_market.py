"""A Matrix Market file as a list of edges."""

import re

from fewhop.core.errors import FewhopError
from fewhop.training.data.sources.reading import Reading

BANNER = re.compile(r"(?i)%+MatrixMarket[ \t]+(.*)")
_SIZE = re.compile(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]*$")
_VALUES = {"pattern": "", "real": " weight", "double": " weight", "integer": " weight"}


def as_edge_list(text: str, name: str, reading: Reading) -> str:
    """Put a header in place of the line of sizes. Each entry stays on its line, for messages."""
    banner, size = BANNER.match(text), _SIZE.search(text)
    words: list[str] = banner[1].lower().split() if banner else []
    _, layout, field, *_ = [*words, "", "", ""]
    if not size or layout != "coordinate" or field not in _VALUES or size[1] != size[2]:
        raise FewhopError(
            f"{name} is a Matrix Market file, and no square matrix of coordinates. Save edges as "
            "a table with a row for each, and features as .npy."
        )
    entries = text[size.end() :]
    if (found := sum(1 for _ in re.finditer(r"\n[ \t]*\d", entries))) != int(size[3]):
        raise FewhopError(
            f"{name} has {found:,} entries, and its Matrix Market header says {int(size[3]):,}. "
            "Copy the file again."
        )
    reading.warn(f"{name} is a Matrix Market file, so its ids run from 1 to {int(size[1]):,}.")
    return "\n" * text.count("\n", 0, size.start()) + f"source target{_VALUES[field]}{entries}"
