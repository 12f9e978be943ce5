"""An evaluation as a page with plots."""

from collections.abc import Sequence
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from fewhop.training.evaluation.outcomes import tables
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.figures import Evaluation, Judge
from fewhop.training.evaluation.report.drawing import Plots, against_labels
from fewhop.training.evaluation.report.html import document, grid, table, warnings

_MOST_CURVES = 6


def page(found: Evaluation, judge: Judge, main: Sequence[Cases]) -> str:
    plots = Plots()
    with plots.add(f"{escape(found.metric)} by week", "", found.metric, not judge.numbers) as axes:
        _weekly(axes, found, main[-1], "score")
    rates = ("coverage",) if judge.numbers else ("precision", "recall")
    with plots.add(f"{' and '.join(rates).capitalize()} by week", "", "") as axes:
        _weekly(axes, found, main[-1], *rates)
        axes.set_ylim(0, 1.02)
    if judge.numbers:
        decision, scores, truth = judge.pooled(main)
        with plots.add("Labels against the values", "value", "label", False) as axes:
            against_labels(axes, decision.chosen(scores), truth, "C0")
    else:
        curves = {_name(each): judge.pooled([each]) for each in main[-_MOST_CURVES:]}
        plots.precision_and_recall(curves, judge.focus_column)
        plots.calibration({name: d.reliability(s, t) for name, (d, s, t) in curves.items()})
    weeks = f"<h2>By week</h2>{_table(tables.by_week(found))}" if found.by_week else ""
    body = f"""<p>{escape(tables.summary(found))} What was promised is from each release's
report, on its test nodes.</p>{warnings(found.warnings)}
<h2>By release</h2>{_table(tables.by_release(found))}
{grid(plots)}
{weeks}"""
    return document("The scores that were achieved", body)


def _name(cases: Cases) -> str:
    return f"release {cases.release.manifest.release}, {cases.model}"


def _table(rows: tables.Rows) -> str:
    heads, *rest = (list(map(escape, row)) for row in rows)
    return table(heads, rest)


def _weekly(axes: Axes, found: Evaluation, latest: Cases, *figures: str) -> None:
    """A dotted line is what the latest release promised."""
    if len(found.by_week) < 2:
        return
    number, weeks = latest.release.manifest.release, np.array(list(found.by_week), "datetime64[D]")
    own = next(r for r in found.by_release if (r.release, r.model) == (number, latest.model))
    for name in figures:
        values = np.array([getattr(each, name) for each in found.by_week.values()], float)
        (line,) = axes.plot(weeks, values, ".-", label=name if figures[1:] else "achieved")
        if (promised := getattr(own.promised, name)) is not None:
            label = f"{name} promised" if figures[1:] else "promised"
            axes.axhline(promised, color=line.get_color(), linestyle=":", label=label)
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
