"""Plots as SVG, and the curves that several pages draw. No text of the user's enters them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fewhop.core.inference.tasks.classification import ClassDecision
from fewhop.core.inference.tasks.regression import covered
from fewhop.core.inference.tasks.thresholds import threshold_curve
from fewhop.core.jit import Array
from fewhop.core.releases.report import Bin

_POINTS, _DOTS = 300, 1_000
INK = "#1c2230"
"""Whatever is drawn in this takes the colour of the page's text, in a light theme or a dark one."""
_STYLE: Any = {
    "text.color": INK,
    "axes.edgecolor": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "fewhop",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Plots(dict[str, str]):
    """By title. One that would be empty is left out."""

    @contextmanager
    def add(self, title: str, x: str, y: str, shares: bool = True) -> Iterator[Axes]:
        with rc_context(_STYLE):
            figure, saved = Figure((4.6, 3.2)), io.StringIO()
            axes = figure.add_axes((0.16, 0.17, 0.8, 0.79), xlabel=x, ylabel=y)
            if shares:
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            yield axes
            if axes.has_data():
                if axes.get_legend_handles_labels()[0]:
                    axes.legend()
                blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
                figure.savefig(saved, format="svg", metadata=blank, transparent=True)
                svg = "<svg" + saved.getvalue().partition("<svg")[2]
                self[title] = svg.replace(INK, "currentColor")

    def precision_and_recall(
        self, curves: Mapping[str, tuple[ClassDecision, Array, Array]], focus: int | None
    ) -> None:
        """Each is a decision, its scores and the truth. A dot shows where it stands. With no class
        in `focus`, all classes are taken together."""
        with self.add("Precision against recall", "recall", "precision") as axes:
            for name, (decision, scores, truth) in curves.items():
                if (wanted := decision.focused(truth, focus)).any():
                    _, given, hits = threshold_curve(decision.focused(scores, focus), wanted)
                    # Evenly in recall, each at its highest precision.
                    shown = np.unique(hits.searchsorted(np.linspace(1, hits[-1], _POINTS)))
                    (line,) = axes.plot(
                        hits[shown] / hits[-1], hits[shown] / given[shown], label=name
                    )
                    if (now := decision.flagged(scores, truth, focus)).given:
                        axes.plot(
                            now.hits / now.wanted, now.hits / now.given, "o", color=line.get_color()
                        )
            axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
            axes.xaxis.set_major_formatter(PercentFormatter(1))

    def calibration(self, curves: Mapping[str, Sequence[Bin]]) -> None:
        with self.add("Calibration", "confidence", "answers that are right") as axes:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
            for name, bins in curves.items():
                full = [each for each in bins if each.answers >= 10]
                axes.plot([b.confidence for b in full], [b.right for b in full], ".-", label=name)


def against_labels(axes: Axes, chosen: Array, truth: Array, color: str) -> None:
    shown = np.random.default_rng(0).permutation(len(truth))[:_DOTS]
    values, labels, inside = chosen[shown, 0], truth[shown, 0], covered(chosen, truth)[shown]
    axes.plot(*[[values.min(), values.max()]] * 2, color="grey", linestyle=":")
    for part, shade, name in ((inside, color, "within its interval"), (~inside, INK, "outside")):
        axes.plot(values[part], labels[part], ".", markersize=2, color=shade, label=name)
    if (sizes := np.abs(labels[labels != 0])).size and sizes.max() > 30 * np.median(sizes):
        axes.set_xscale("symlog", linthresh=np.quantile(sizes, 0.1))
        axes.set_yscale("symlog", linthresh=np.quantile(sizes, 0.1))
