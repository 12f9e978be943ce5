"""The load test's tables, printed as Markdown, and its plot."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.harness import duration
from benchmarks.pages import Page, print_table
from loadtest.generators import Share
from loadtest.search import BUSY, MAY_LAG, MAY_LOSE, Curve

_SUSTAINED = (
    "Highest sustained rate",
    "Ratio to the teacher",
    "p50 at that rate",
    "p99 at that rate",
)
_CAVEATS = {
    "load generator": "k6 ran out of processor time, so the server may sustain more.",
    "not reached": "the search ended before any rate failed, so the server may sustain more.",
    "unclear": f"neither the server nor k6 was {BUSY:.0%} busy at the next rate up. Other work on "
    "the machine, or a run of costly nodes, may have set this figure.",
}


def print_rates(curves: Mapping[str, Curve]) -> None:
    header = ["Model", "p50, light load", "p99, light load", *_SUSTAINED, "Limit"]
    rows = []
    for model, curve in curves.items():
        light = duration(curve.light.p50), duration(curve.light.p99)
        rows.append([model, *light, *_sustained(curves, model), curve.limit])
    print_table(header, rows)
    print(
        f"A rate is sustained if at most {MAY_LOSE:.0%} of requests fail or are dropped, and p99 "
        f"exceeds the light load's by at most {MAY_LAG:.0%} of the step's length.\n"
    )
    for caveat in _caveats(curves):
        print(f"{caveat}\n")


def write_rates(page: Page, curves: Mapping[str, Curve], command: str) -> None:
    """Put the sustained rates in the manual."""
    rows = [[model, *_sustained(curves, model)] for model in curves]
    note = " ".join(_caveats(curves))
    page.table("load", ["Model", *_SUSTAINED], rows, note=note, command=command)


def _sustained(curves: Mapping[str, Curve], model: str) -> list[str]:
    """Return a model's cells for the columns `_SUSTAINED`."""
    if not (best := curves[model].best):
        return ["none", "", "", ""]
    teacher = curves["teacher"].best if "teacher" in curves else None
    ratio = _number(best.rate / teacher.rate) if teacher else ""
    return [f"{_number(best.rate)}/s", ratio, duration(best.p50), duration(best.p99)]


def _caveats(curves: Mapping[str, Curve]) -> list[str]:
    limits = {model: curve.limit for model, curve in curves.items()}
    return [f"For {model}, {_CAVEATS[by]}" for model, by in limits.items() if by in _CAVEATS]


def print_steps(curves: Mapping[str, Curve]) -> None:
    header = ["Model", "Rate", "Length", "Answered", "Lost", "p50", "p99", "Limit on p99"]
    rows = (
        [
            model,
            f"{_number(step.rate)}/s",
            f"{step.seconds:g} s",
            f"{step.answered:,}",
            f"{step.lost:,}",
            *map(duration, (step.p50, step.p99, curve.p99_limit(step))),
            f"{step.server_busy:.0%}",
            f"{step.generator_busy:.0%}",
            "yes" if curve.sustained(step) else "no",
        ]
        for model, curve in curves.items()
        for step in sorted(curve.steps, key=lambda step: step.rate)
    )
    print_table([*header, "Server busy", "k6 busy", "Sustained"], rows)


def print_mix(shares: Iterable[Share]) -> None:
    rows = (
        [
            share.model,
            share.kind,
            f"{share.requests:,}",
            f"{share.failed:,}",
            f"{_number(share.throughput)}/s",
            duration(share.mean),
            duration(share.longest),
        ]
        for share in shares
    )
    print_table(["Model", "Request", "Sent", "Failed", "Rate", "Mean", "Longest"], rows)


def plot(curves: Mapping[str, Curve], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for number, (model, curve) in enumerate(curves.items()):
        color = f"C{number}"
        steps = sorted((step for step in curve.steps if step.answered), key=lambda step: step.rate)
        kept = [step for step in steps if curve.sustained(step)]
        missed = [step for step in steps if not curve.sustained(step)]
        rates = [step.rate for step in kept]
        axes.plot(rates, [step.p50 * 1e3 for step in kept], "o-", color=color, ms=4, label=model)
        axes.plot(rates, [step.p99 * 1e3 for step in kept], "^--", color=color, ms=4)
        axes.plot([s.throughput for s in missed], [s.p99 * 1e3 for s in missed], "x", color=color)
    for style, label in (("o-", "p50"), ("^--", "p99"), ("x", "p99, not sustained")):
        axes.plot([], [], style, color="gray", ms=4, label=label)
    axes.set(xscale="log", yscale="log", xlabel="Requests a second", ylabel="Latency (ms)")
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        label = "{x:,g}"
        axis.set_major_formatter(label)
        axis.set_minor_formatter(label if high < 10 * low else NullFormatter())
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=100)


def _number(value: float) -> str:
    """To three digits, which is more than the search resolves."""
    return f"{float(f'{value:.3g}'):,g}"
