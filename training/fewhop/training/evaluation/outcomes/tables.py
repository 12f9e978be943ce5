"""An evaluation as tables of text, for the terminal and the page alike."""

from collections.abc import Callable
from functools import partial

from fewhop.core.errors import quoted
from fewhop.core.releases.report import amount, shown
from fewhop.training.evaluation.outcomes.figures import Evaluation, Figures

Rows = list[list[str]]
"""The first has the headings."""


def summary(found: Evaluation) -> str:
    what = (
        "a logged decision" if found.source == "decisions" else "an answer of the current release"
    )
    text = f"{found.matched:,} of {found.labels:,} labels have {what}."
    if found.classes is None:
        return text
    if found.positive_class is None:
        return f"{text} Precision and recall are the means over the classes."
    return f"{text} Precision and recall are those of the class {quoted(found.positive_class)}."


def by_release(found: Evaluation) -> Rows:
    rows = {"all": found.overall}
    for each in found.by_release:
        name = f"release {each.release}, {each.model}"
        rows |= {name: each.achieved, f"{name}, promised": each.promised}
    return _rows(found, "", rows)


def by_week(found: Evaluation) -> Rows:
    return _rows(found, "week from", found.by_week)


def as_text(rows: Rows) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )


def _rows(found: Evaluation, heading: str, figures: dict[str, Figures]) -> Rows:
    share = partial(shown, "accuracy")
    columns: dict[str, Callable[[Figures], str]] = {
        "nodes": lambda each: f"{each.nodes:,}",
        found.metric: lambda each: shown(found.metric, each.score),
    }
    if found.classes is None:
        columns["intervals cover"] = lambda each: share(each.coverage)
        columns["median width"] = lambda each: amount(each.interval_width or 0)
    else:
        columns["precision"] = lambda each: share(each.precision)
        columns["recall"] = lambda each: share(each.recall)
        columns["calibration error"] = lambda each: share(each.calibration_error)
    if found.positive_class is not None:
        columns["flagged"] = lambda each: "-" if each.flagged is None else f"{each.flagged:,}"
    rows = ([name, *(cell(each) for cell in columns.values())] for name, each in figures.items())
    return [[heading, *columns], *rows]
