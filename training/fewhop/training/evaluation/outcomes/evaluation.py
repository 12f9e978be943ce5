"""Sets what each release achieved beside what it promised, in all and week by week."""

from collections.abc import Iterator, Sequence

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.inference.tasks.regression import COVERAGE
from fewhop.core.inference.tasks.thresholds import wilson_lower_bound
from fewhop.core.schema.times import DAY, format_time
from fewhop.training.data.sources.reading import counted
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.figures import Evaluation, Figures, OfRelease, Source
from fewhop.training.evaluation.outcomes.judge import Judge, label_positions

_WEEK = 7 * DAY
_FIRST_MONDAY = 4 * DAY
"""Times count from 1 January 1970, which was a Thursday."""
_ONLY_TOP_K = (
    "The log has only the top_k scores of each decision, so figures that rank the nodes of a class "
    "are estimates. Ask with a top_k of all the classes."
)


def main_groups(groups: Sequence[Cases], model: str | None) -> list[Cases]:
    """Return the cases of one model for each release.

    That is `model`, or with none the one that was asked most. In a tie, the default model wins.
    """
    if model is not None:
        named = [each for each in groups if each.model == model]
        if not named:
            asked = listed(sorted({each.model for each in groups}))
            raise FewhopError(
                f"{option('model')}: {quoted(model)} decided none of these. Choose from: {asked}."
            )
        return named

    def rank(cases: Cases) -> tuple[int, bool]:
        return len(cases.labels), cases.model == cases.release.manifest.default_model

    highest = {each.release.manifest.release: each for each in sorted(groups, key=rank)}
    return [highest[number] for number in sorted(highest)]


def evaluation(
    judge: Judge,
    groups: Sequence[Cases],
    *,
    main: Sequence[Cases],
    source: Source,
    labels: int,
    warnings: Sequence[str],
) -> Evaluation:
    """Judge each of the `groups` apart, and the `main` ones together.

    `labels` counts all that were read, and `warnings` are those from pairing them with answers.
    """
    by_release = [
        OfRelease(
            release=each.release.manifest.release,
            model=each.model,
            achieved=judge.achieved([each]),
            promised=judge.promised(each.release, each.model),
        )
        for each in groups
    ]
    warnings = list(warnings)
    for each in by_release:
        warnings += _broken_promises(each)
    if any(each.lacks_scores(logged, judge.focus) for each in groups for logged in each.logged):
        warnings.append(_ONLY_TOP_K)
    ranked = (logged for each in groups if each.release.manifest.ranking for logged in each.logged)
    if narrowed := sum(logged.is_narrowed for logged in ranked):
        warnings.append(
            f"The requests for {counted(narrowed, 'list')} had candidates, exclude or a top_k "
            "below 10. What was promised is for whole lists of ten, which may do better."
        )
    return Evaluation(
        source=source,
        metric=judge.metric,
        positive_class=judge.focus,
        labels=labels,
        matched=len(np.unique(label_positions(main))),
        overall=judge.achieved(main),
        by_release=by_release,
        by_week=_by_week(judge, main),
        warnings=list(dict.fromkeys(warnings)),
        **judge.details(main),
    )


def _by_week(judge: Judge, groups: Sequence[Cases]) -> dict[str, Figures]:
    """Return the figures of each week, by its Monday. Cases without times give none."""
    weeks = [(each.times - _FIRST_MONDAY) // _WEEK for each in groups if each.times is not None]
    if not weeks:
        return {}
    figures = {}
    for week in np.unique(np.concatenate(weeks)).tolist():
        monday = format_time(week * _WEEK + _FIRST_MONDAY)[:10]
        within = [each.taken(own == week) for each, own in zip(groups, weeks, strict=True)]
        figures[monday] = judge.achieved(within)
    return figures


def _broken_promises(figures: OfRelease) -> Iterator[str]:
    """Yield a warning for each share that falls shorter than chance would often leave it."""
    achieved, who = figures.achieved, f"{figures.model} of release {figures.release}"
    shares = [
        ("a precision", achieved.precision, achieved.flagged, figures.promised.precision),
        ("intervals with a coverage", achieved.coverage, achieved.nodes, COVERAGE),
    ]
    for what, share, count, promised in shares:
        if share is None or not count or promised is None:
            continue
        misses = round((1 - share) * count)
        upper_bound = 1 - wilson_lower_bound(misses, count)
        if upper_bound < promised:
            yield f"{who} has {what} of {share:.1%}, and {promised:.1%} was promised."
