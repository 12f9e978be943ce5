"""The report's plots."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from fewhop.core.inference.tasks.base import Scale
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.regression import COVERAGE, Regression, covered
from fewhop.core.jit import Array
from fewhop.core.releases.report import Report
from fewhop.training.evaluation.report.drawing import INK, Plots, against_labels
from fewhop.training.evaluation.scores import Answers

_BAND = 30


def plots(
    report: Report, answers: Mapping[str, Answers], attention: Mapping[str, Mapping[str, Array]]
) -> Plots:
    found, name = Plots(), report.default_model
    colors = {model: f"C{index}" for index, model in enumerate(report.models)}
    default = answers[name]
    kind, judged = default.data.kind, default.data.judged
    is_share = kind.scale is Scale.SHARE
    with found.add("Score against latency", "one node, ms", report.metric, is_share) as axes:
        _against_latency(axes, report, colors)
    if isinstance(kind, Regression):
        scores, truth = default.on(judged)
        chosen = default.decision.chosen(scores)
        with found.add(f"Labels against the values of {name}", "value", "label", False) as axes:
            against_labels(axes, chosen, truth, colors[name])
        with found.add(f"Coverage of {name}", "width of the interval", "labels within it") as axes:
            _coverage(axes, chosen, truth, colors[name])
    elif isinstance(kind, Classification):
        found.calibration({model: each.calibration or () for model, each in report.models.items()})
        curves = {}
        for model in colors:
            decision = answers[model].decision
            assert isinstance(decision, ClassDecision)
            scores, truth = answers[model].on(judged)
            curves[model] = decision, scores, truth
        found.precision_and_recall(curves, kind.focus)
    title = f"Handing over the nodes that {name} is least sure of"
    with found.add(title, "nodes handed over", report.metric, is_share) as axes:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        for other, steps in (report.models[name].fallback or {}).items():
            points = [(step.share, step.score) for step in steps]
            axes.plot(*zip(*points, strict=True), ".-", color=colors[other], label=f"to {other}")
    with found.add("Attention", "", "weight of the branch") as axes:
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
    for index, (model, branch) in enumerate(names):
        weights = attention[model][branch].astype(float)
        parts = axes.violinplot(weights, [index], widths=0.8, showextrema=False)
        parts["bodies"][0].set(facecolor=colors[model], alpha=0.6)  # type: ignore[index]
        axes.plot(index, weights.mean(), "_", color=INK)
    axes.set_xticks(range(len(names)), [f"{branch}\n{model}" for model, branch in names])
    axes.set_ylim(0, 1)
