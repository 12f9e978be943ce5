"""Works out the precision that callers get where one model hands its unsure nodes to another."""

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
    """The scores of the model that answered each, as [decisions, classes]."""
    handed: Array
    """A mask of the decisions that the fallback answered."""
    truth: Array

    @property
    def name(self) -> str:
        """The name by which tables and warnings speak of the two models together."""
        return f"{self.asked} with {self.fallback}"

    def fallback_scores(self, decisions: Mapping[str, ClassDecision]) -> Array:
        """Return scores from which the fallback's threshold alone gives all the answers.

        They are its own where it answered, and 1 or 0 where the model that was asked has decided.
        """
        decided = decisions[self.asked].chosen(self.scores)
        return np.where(self.handed[:, None], self.scores, decided).astype(np.float32)

    def flagged(self, decisions: Mapping[str, ClassDecision]) -> Flagged:
        """Count what the two flag together, if each decides as `decisions` has it."""
        fallback = decisions[self.fallback]
        return fallback.flagged(self.fallback_scores(decisions), self.truth, fallback.positive)
