"""The report's plots, as SVG. No text of the user's enters them."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from fewhop.core.jit import Array
from fewhop.core.releases.report import Report
from fewhop.training.data.regression import COVERAGE, covered
from fewhop.training.evaluation.scores import Answers

_DOTS, _BAND = 1_000, 30
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fewhop",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def plots(
    report: Report, default: Answers, attention: Mapping[str, Mapping[str, Array]]
) -> dict[str, str]:
    """By title. One that would be empty is left out."""
    found: dict[str, str] = {}
    colors = {name: f"C{at}" for at, name in enumerate(report.models)}

    @contextmanager
    def plot(title: str, x: str, y: str, shares: bool = True) -> Iterator[Axes]:
        figure, saved = Figure((4.6, 3.2)), io.StringIO()
        axes = figure.add_axes((0.16, 0.17, 0.8, 0.79), xlabel=x, ylabel=y)
        if shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        yield axes
        if axes.has_data():
            if axes.get_legend_handles_labels()[0]:
                axes.legend()
            figure.savefig(
                saved, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
            found[title] = "<svg" + saved.getvalue().partition("<svg")[2]

    numbers = bool(default.decision.knots)
    with rc_context(_STYLE):
        with plot("Score against latency", "one node, ms", report.metric, not numbers) as axes:
            _against_latency(axes, report, colors)
        if numbers:
            scores, truth = default.on(default.data.judged)
            chosen, name = default.decision.chosen(scores), report.default_model
            with plot(f"Labels against the values of {name}", "value", "label", False) as axes:
                _against_labels(axes, chosen, truth, colors[name])
            with plot(f"Coverage of {name}", "width of the interval", "labels within it") as axes:
                _coverage(axes, chosen, truth, colors[name])
        else:
            with plot("Calibration", "confidence", "answers that are right") as axes:
                _calibration(axes, report, colors)
        title = f"Handing over the nodes that {report.default_model} is least sure of"
        with plot(title, "nodes handed over", report.metric) as axes:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            for name, steps in (report.models[report.default_model].fallback or {}).items():
                points = [(step.share, step.score) for step in steps]
                axes.plot(*zip(*points, strict=True), ".-", color=colors[name], label=f"to {name}")
        with plot("Attention", "", "weight of the branch") as axes:
            _violins(axes, attention, colors)
    return found


def _against_latency(axes: Axes, report: Report, colors: Mapping[str, str]) -> None:
    part = next(name for name in ("unseen", "test", "valid") if report.nodes[name])
    for name, model in report.models.items():
        if model.latency_ms and (score := getattr(model, part)) is not None:
            axes.plot(model.latency_ms, score, "o", color=colors[name], label=name)
    if report.mlp and (score := getattr(report.mlp, part)) is not None:
        axes.axhline(score, color="grey", linestyle=":", label="plain MLP")
    axes.set(xscale="log", ylabel=f"{report.metric}, {part}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _calibration(axes: Axes, report: Report, colors: Mapping[str, str]) -> None:
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for name, model in report.models.items():
        bins = [each for each in model.calibration or () if each.answers >= 10]
        sure, right = [each.confidence for each in bins], [each.right for each in bins]
        axes.plot(sure, right, ".-", color=colors[name], label=name)


def _against_labels(axes: Axes, chosen: Array, truth: Array, color: str) -> None:
    at = np.random.default_rng(0).permutation(len(truth))[:_DOTS]
    values, labels, inside = chosen[at, 0], truth[at, 0], covered(chosen, truth)[at]
    axes.plot(*[[values.min(), values.max()]] * 2, color="grey", linestyle=":")
    for part, shade, name in ((inside, color, "within its interval"), (~inside, "k", "outside")):
        axes.plot(values[part], labels[part], ".", markersize=2, color=shade, label=name)
    if (sizes := np.abs(labels[labels != 0])).size and sizes.max() > 30 * np.median(sizes):
        axes.set_xscale("symlog", linthresh=np.quantile(sizes, 0.1))
        axes.set_yscale("symlog", linthresh=np.quantile(sizes, 0.1))


def _coverage(axes: Axes, chosen: Array, truth: Array, color: str) -> None:
    """In bands of nodes, from the narrowest intervals to the widest."""
    widths, inside = chosen[:, 2] - chosen[:, 1], covered(chosen, truth)
    bands = np.array_split(widths.argsort(), np.clip(len(widths) // _BAND, 1, 8))
    points = [(np.median(widths[band]), inside[band].mean()) for band in bands]
    axes.plot(*zip(*points, strict=True), ".-", color=color)
    axes.axhline(COVERAGE, color="grey", linestyle=":")
    axes.set_ylim(0, 1.02)


def _violins(
    axes: Axes, attention: Mapping[str, Mapping[str, Array]], colors: Mapping[str, str]
) -> None:
    names = [(model, branch) for model, weights in attention.items() for branch in weights]
    for at, (model, branch) in enumerate(names):
        weights = attention[model][branch].astype(float)
        parts = axes.violinplot(weights, [at], widths=0.8, showextrema=False)
        parts["bodies"][0].set(facecolor=colors[model], alpha=0.6)  # type: ignore[index]
        axes.plot(at, weights.mean(), "k_")
    axes.set_xticks(range(len(names)), [f"{branch}\n{model}" for model, branch in names])
    axes.set_ylim(0, 1)
