"""Draws the EPIC bound."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fewhop.training.students.epic.bound import Bound


def plot(bound: Bound, chosen: int, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(title)
    depths = np.arange(1, len(bound.log10) + 1)
    with np.errstate(invalid="ignore"):
        curves = {"u(M) / u(1)": 10 ** (bound.log10 - bound.log10[0]), "log₁₀ u(M)": bound.log10}
    for axes, (name, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        axes.plot(depths, values, marker="." if len(depths) < 60 else None)
        axes.axvline(chosen, color="grey", linestyle="--", label=f"Search up to M = {chosen}")
        axes.set(xlabel="Student layers M", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    figure.savefig(path)
