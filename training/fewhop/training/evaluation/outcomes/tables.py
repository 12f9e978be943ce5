"""Lays an evaluation out as tables of text, for the terminal and the page alike."""

from collections.abc import Callable
from html import escape
from typing import TypeAlias

from fewhop.core.errors import quoted
from fewhop.core.inference.tasks import shown
from fewhop.core.releases.report import amount, percent
from fewhop.training.evaluation.outcomes.figures import Evaluation, Figures
from fewhop.training.evaluation.report import html

Rows: TypeAlias = list[list[str]]
"""The rows of a table, of which the first has the headings."""


def summary(found: Evaluation) -> str:
    """Say how many labels were judged, and of which class the precision and recall are."""
    what = (
        "a logged decision" if found.source == "decisions" else "an answer of the current release"
    )
    text = f"{found.matched:,} of {found.labels:,} labels have {what}."
    if found.is_of_lists:
        return f"{text} The figures are those of each list's first ten items."
    if found.classes is None:
        return text
    if found.positive_class is None:
        return f"{text} Precision and recall are the means over the classes."
    return f"{text} Precision and recall are those of the class {quoted(found.positive_class)}."


def by_release(found: Evaluation) -> Rows:
    """Return a row for all answers, and two for each model: what it achieved, and promised."""
    rows = {"all": found.overall}
    for each in found.by_release:
        name = f"release {each.release}, {each.model}"
        rows |= {name: each.achieved, f"{name}, promised": each.promised}
    return _rows(found, "", rows)


def by_week(found: Evaluation) -> Rows:
    """Return a row for each week."""
    return _rows(found, "week from", found.by_week)


def as_text(rows: Rows) -> str:
    """Align a table for the terminal: its first column to the left, and the others to the right."""
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for name, *cells in rows:
        figures = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        lines.append("  ".join([name.ljust(name_width), *figures]))
    return "\n".join(lines)


def as_html(rows: Rows) -> str:
    """Return a table as HTML, with its text escaped."""
    headings, *body = ([escape(cell) for cell in row] for row in rows)
    return html.table(headings, body)


def _rows(found: Evaluation, heading: str, figures: dict[str, Figures]) -> Rows:
    columns: dict[str, Callable[[Figures], str]] = {
        "nodes": lambda each: f"{each.nodes:,}",
        found.metric: lambda each: shown(found.metric, each.score),
    }
    if found.is_of_lists:
        columns["recall"] = lambda each: percent(each.recall)
        columns["ndcg"] = lambda each: percent((each.metrics or {})["ndcg"])
    elif found.classes is None:
        columns["intervals cover"] = lambda each: percent(each.coverage)
        columns["median width"] = lambda each: amount(each.interval_width or 0)
    else:
        columns["precision"] = lambda each: percent(each.precision)
        columns["recall"] = lambda each: percent(each.recall)
        columns["calibration error"] = lambda each: percent(each.calibration_error)
    if found.positive_class is not None:
        columns["flagged"] = lambda each: "-" if each.flagged is None else f"{each.flagged:,}"
    rows = ([name, *(cell(each) for cell in columns.values())] for name, each in figures.items())
    return [[heading, *columns], *rows]
