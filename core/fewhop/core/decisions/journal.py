"""The changes that came after a snapshot, as a decision log keeps them: one to a line.

Each line names the point in the graph's history that it leads to, and the one that it follows. So
all workers share one file, which may also hold the two histories that a failover leaves.
"""

from collections.abc import Iterator
from typing import NamedTuple

CHAIN_LENGTH = 16
START = "-" * CHAIN_LENGTH
"""This stands for the snapshot itself."""


class Step(NamedTuple):
    """One change, which leads from the point `after` in the history to the point `chain`."""

    chain: str
    after: str
    body: bytes
    """The change, as a store has it."""

    def line(self) -> bytes:
        return b"%b %b %b\n" % (self.chain.encode(), self.after.encode(), self.body)


def steps(content: bytes) -> Iterator[Step]:
    """Yield the steps in a file's content, but for a last line that is still being written."""
    for line in content.split(b"\n")[:-1]:
        chain, after, body = line.split(b" ", 2)
        yield Step(chain.decode(), after.decode(), body)


def leading_to(chain: str, content: bytes) -> list[Step] | None:
    """Return the steps from the snapshot to `chain`, or None if any is missing."""
    known, path = {step.chain: step for step in steps(content)}, []
    while chain != START:
        if not (step := known.pop(chain, None)):
            return None
        path.append(step)
        chain = step.after
    return path[::-1]
