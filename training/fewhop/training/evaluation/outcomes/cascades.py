"""The precision that callers get where one model hands its unsure nodes to another."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fewhop.core.inference.tasks.classification import ClassDecision
from fewhop.core.inference.tasks.thresholds import Flagged
from fewhop.core.jit import Array


@dataclass(frozen=True)
class LoggedCascade:
    """The logged decisions that `asked` answered itself, and those that it handed to `fallback`."""

    asked: str
    fallback: str
    scores: Array
    """[decisions, classes], each from the model that answered."""
    handed: Array
    """A mask of those that the fallback answered."""
    truth: Array

    @property
    def name(self) -> str:
        return f"{self.asked} with {self.fallback}"

    def fallback_scores(self, decisions: Mapping[str, ClassDecision]) -> Array:
        """Scores from which the fallback's threshold alone gives all the answers: its own, and 1
        or 0 where the model that was asked has decided."""
        decided = decisions[self.asked].chosen(self.scores)
        return np.where(self.handed[:, None], self.scores, decided).astype(np.float32)

    def flagged(self, decisions: Mapping[str, ClassDecision]) -> Flagged:
        """What the two flag together, if each decides as `decisions` has it."""
        last = decisions[self.fallback]
        return last.flagged(self.fallback_scores(decisions), self.truth, last.positive)
