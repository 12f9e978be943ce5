"""What `fewhop evaluate` finds, in the shape in which it is written as JSON."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from fewhop.core.inference.tasks.ranking import Ranking
from fewhop.core.releases.report import Bin, ClassReport, optional

Source: TypeAlias = Literal["decisions", "release"]
"""Answers come from a decision log, or from asking the current release now."""


class Figures(BaseModel):
    """How well some answers did. A figure that their kind of task lacks is None.

    Precision and recall are those of the class that matters most, or else the means over classes.
    A ranking's recall is the mean share of a row's items that its list has.
    """

    model_config = ConfigDict(frozen=True)

    nodes: int
    score: float | None
    precision: float | None = optional()
    recall: float | None = optional()
    flagged: int | None = optional()
    """How many nodes were given the class that matters most."""
    calibration_error: float | None = optional()
    coverage: float | None = optional()
    interval_width: float | None = optional()
    metrics: dict[str, float | None] | None = optional()


class OfRelease(BaseModel):
    """What one model of one release achieved, beside what its report promised."""

    model_config = ConfigDict(frozen=True)

    release: int
    model: str
    achieved: Figures
    promised: Figures
    """These are the report's figures on the test nodes."""


class Evaluation(BaseModel):
    """How answers did against the labels that came later: in all, by release and by week."""

    model_config = ConfigDict(frozen=True)

    source: Source
    metric: str
    positive_class: str | None
    """The class whose precision and recall are given: the positive one, or the rarer of two."""
    labels: int
    matched: int
    """How many of the labels have an answer."""
    overall: Figures
    """These pool each release's main model, which is the one that was asked most."""
    by_release: list[OfRelease]
    by_week: dict[str, Figures]
    """These divide `overall` by the Monday of the week that an answer was as of."""
    classes: dict[str, ClassReport] | None = optional()
    calibration: list[Bin] | None = optional()
    warnings: list[str]

    @property
    def is_of_lists(self) -> bool:
        """Whether the answers are a ranking's."""
        return self.metric in Ranking.metrics
