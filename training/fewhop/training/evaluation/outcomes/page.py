"""Lays an evaluation out as a page with plots."""

from collections.abc import Sequence
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from fewhop.core.inference.tasks import scale_of
from fewhop.core.inference.tasks.base import Scale
from fewhop.training.evaluation.outcomes import tables
from fewhop.training.evaluation.outcomes.cases import Cases
from fewhop.training.evaluation.outcomes.figures import Evaluation
from fewhop.training.evaluation.outcomes.judge import ClassJudge, Judge, ValueJudge
from fewhop.training.evaluation.report.drawing import Plots, against_labels
from fewhop.training.evaluation.report.html import document, grid, warnings

_MOST_CURVES = 6


def page(found: Evaluation, judge: Judge, main: Sequence[Cases]) -> str:
    """Return the page as HTML. `main` has the cases of each release, the latest last."""
    weeks = ""
    if found.by_week:
        weeks = f"<h2>By week</h2>{tables.as_html(tables.by_week(found))}"
    body = f"""<p>{escape(tables.summary(found))} What was promised is from each release's
report, on its test nodes.</p>{warnings(found.warnings)}
<h2>By release</h2>{tables.as_html(tables.by_release(found))}
{grid(_plots(found, judge, main))}
{weeks}"""
    return document("The scores that were achieved", body)


def _plots(found: Evaluation, judge: Judge, main: Sequence[Cases]) -> Plots:
    plots, is_share = Plots(), scale_of(found.metric) is Scale.SHARE
    with plots.add(f"{escape(found.metric)} by week", "", found.metric, is_share) as axes:
        _weekly(axes, found, main[-1], ["score"])
    rates = ["coverage"] if found.classes is None else ["precision", "recall"]
    rates = ["recall"] if found.is_of_lists else rates
    with plots.add(f"{' and '.join(rates).capitalize()} by week", "", "") as axes:
        _weekly(axes, found, main[-1], rates)
        axes.set_ylim(0, 1.02)
    if isinstance(judge, ValueJudge):
        chosen, truth = judge.pooled(main)
        with plots.add("Labels against the values", "value", "label", shares=False) as axes:
            against_labels(axes, chosen, truth, "C0")
    elif isinstance(judge, ClassJudge):
        curves = {
            f"release {each.release.manifest.release}, {each.model}": judge.pooled([each])
            for each in main[-_MOST_CURVES:]
        }
        plots.precision_and_recall(curves, judge.focus_column)
        bins = {
            name: decision.reliability(scores, truth)
            for name, (decision, scores, truth) in curves.items()
        }
        plots.calibration(bins)
    return plots


def _weekly(axes: Axes, found: Evaluation, latest: Cases, fields: Sequence[str]) -> None:
    """Plot some fields of `Figures` by week, with dotted lines at what `latest` promised."""
    if len(found.by_week) < 2:
        return
    weeks = np.array(list(found.by_week), "datetime64[D]")
    promises = {(each.release, each.model): each.promised for each in found.by_release}
    promised = promises[latest.release.manifest.release, latest.model]
    is_alone = len(fields) == 1
    for name in fields:
        values = np.array([getattr(each, name) for each in found.by_week.values()], float)
        (line,) = axes.plot(weeks, values, ".-", label="achieved" if is_alone else name)
        if (level := getattr(promised, name)) is not None:
            label = "promised" if is_alone else f"{name} promised"
            axes.axhline(level, color=line.get_color(), linestyle=":", label=label)
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
