"""Whether a threshold that was fitted for a precision keeps that promise."""

from typing import NamedTuple

from fewhop.core.inference.decision import Decision
from fewhop.core.jit import Array
from fewhop.training.data.task import CONFIDENCE, least_share


class Flagged(NamedTuple):
    """Of the class in `focus`, or of all classes together."""

    given: int
    hits: int
    wanted: int

    @classmethod
    def of(cls, decision: Decision, scores: Array, truth: Array, focus: int | None) -> "Flagged":
        chosen, truth = (
            focused(decision, each, focus) for each in (decision.chosen(scores), truth)
        )
        return cls(int(chosen.sum()), int((chosen & truth).sum()), int(truth.sum()))

    @property
    def precision(self) -> float | None:
        return self.hits / self.given if self.given else None

    @property
    def recall(self) -> float | None:
        return self.hits / self.wanted if self.wanted else None


def focused(decision: Decision, values: Array, focus: int | None) -> Array:
    """Of [nodes, classes], those of the class in `focus`, or else all, in one row."""
    return values[:, : len(decision.classes)].ravel() if focus is None else values[:, focus]


def precision_doubts(
    name: str, goal: float, fitted: Flagged, test: Flagged | None, source: str = "validation nodes"
) -> list[str]:
    """`fitted` is on the `source` that chose the threshold."""
    found, least = [], float(least_share(fitted.hits, max(fitted.given, 1)))
    if least < goal:
        found.append(
            f"No threshold gives {name} a precision of {goal:.1%} that the {source} can vouch for. "
            f"It has the surest one, which flags {fitted.given:,} of them, {fitted.hits:,} "
            f"rightly. So with {CONFIDENCE:.0%} confidence its precision is {least:.1%} or more. "
            "Lower --precision, or label more nodes."
        )
    if test and test.wanted and (test.precision or 0) < goal:
        outcome = f"{test.hits:,} of the {test.given:,} that it flags are right"
        outcome = f"{outcome}, or {test.precision:.1%}" if test.given else "it flags none"
        found.append(f"On the test nodes, {name} misses the precision of {goal:.1%}: {outcome}.")
    return found


def is_precision_doubt(warning: str) -> bool:
    return warning.startswith(("No threshold gives ", "On the test nodes, "))
