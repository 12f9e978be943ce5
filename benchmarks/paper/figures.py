"""Draws GENN's Figures 1 and 3, and EPIC's Figure 1, from what has been run."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewhop.training.students.epic.bound import bound
from paper import published
from paper.lab import load
from paper.tables import Runs

_LEVELS = {"2%": "features-2", "5%": "features-5", "10%": "features-10", "100%": "transductive"}


def draw(runs: Runs, path: Path) -> None:
    figure = Figure((11, 7.5), layout="constrained")
    for plot, axes in zip(
        (_features, _times, _attention, _bound), figure.subplots(2, 2).flat, strict=True
    ):
        plot(runs, axes)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def _features(runs: Runs, axes: Axes) -> None:
    theirs = [published.FEW_FEATURES[percent] for percent in (2, 5, 10)]
    theirs.append(published.MAIN["transductive"])
    for color, (name, label) in zip(
        ("C0", "C1"), {"teacher": "SAGE", "genn": "GENN"}.items(), strict=True
    ):
        found = [
            [run[name] for run in runs.get((e, "cora"), [])] or [np.nan] for e in _LEVELS.values()
        ]
        means, deviations = ([f(each) for each in found] for f in (np.mean, np.std))
        axes.errorbar(list(_LEVELS), means, deviations, color=color, marker="o", label=label)
        axes.plot(
            [each["cora"][name] for each in theirs], ":", color=color, label=f"{label}, published"
        )
    axes.set(title="GENN, Figure 1: Cora with few features", xlabel="features", ylabel="accuracy")
    axes.legend(frameon=False)


def _times(runs: Runs, axes: Axes) -> None:
    for graph in [graph for graph in published.GRAPHS if ("speed", graph) in runs][-1:]:
        found = runs["speed", graph]
        times = {k[:-3]: np.mean([run[k] for run in found]) for k in found[0] if k.endswith(" ms")}
        axes.bar_label(axes.barh(list(times), list(times.values())), fmt="{:,.1f}")
        axes.set(title=f"GENN, Figure 1: ten nodes of {graph}", xlabel="ms", xscale="log")
        axes.invert_yaxis()


def _attention(runs: Runs, axes: Axes) -> None:
    for at, graph in enumerate(published.GRAPHS):
        for side, level in enumerate(("2%", "100%")):
            if found := runs.get((_LEVELS[level], graph)):
                weights = np.concatenate([run["attention"] for run in found])
                body = axes.violinplot(
                    weights, [at + 0.4 * side - 0.2], widths=0.38, showextrema=False
                )
                body["bodies"][0].set(
                    facecolor=f"C{side}", alpha=0.7, label=level if at == 0 else ""
                )
    axes.set_xticks(range(len(published.GRAPHS)), published.GRAPHS)
    axes.set(title="GENN, Figure 3: attention on the features", ylim=(0, 1), ylabel="weight")
    axes.legend(title="features", frameon=False)


def _bound(runs: Runs, axes: Axes) -> None:
    for graph in published.GRAPHS:
        if any(graph == each for _, each in runs):
            found = bound(load(graph).snapshot, 28).log10
            axes.plot(range(1, 28), 10 ** (found - found[0]), marker=".", label=graph)
    axes.set(
        title="EPIC, Figure 1: the bound for 28 layers",
        xlabel="student layers M",
        ylabel="u(M) / u(1)",
    )
    axes.legend(frameon=False)
