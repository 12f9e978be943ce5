"""Lays out the report."""

from collections.abc import Mapping
from functools import partial
from html import escape
from itertools import starmap

import numpy as np

from fewhop.core.inference.tasks import scale_of, shown
from fewhop.core.inference.tasks.base import Scale
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.jit import Array
from fewhop.core.releases.report import (
    SERVED,
    Intervals,
    ListScores,
    Report,
    Scores,
    amount,
    percent,
)
from fewhop.training.evaluation.report.html import document, grid, table, warnings
from fewhop.training.evaluation.report.plots import plots
from fewhop.training.evaluation.report.wording import Wording
from fewhop.training.evaluation.scores import DEGREES, Answers

MOST_CLASSES, MOST_FEATURES = 40, 25


def page(
    report: Report,
    answers: Mapping[str, Answers],
    attention: Mapping[str, Mapping[str, Array]],
    wording: Wording,
) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in report.nodes.items())
    default = answers[report.default_model]
    kind, last = default.data.kind, ""
    if isinstance(kind, Regression):
        last = f"<h2>Intervals</h2>{_intervals(report, wording)}"
    elif isinstance(kind, Classification):
        last = f"<h2>Confusion matrix of {report.default_model}</h2>{_confusion(default, kind)}"
    body = f"""<p>The default student is <b>{report.default_model}</b>.
{escape(report.default_reason or "")}</p>
<p>Scores are {report.metric}, under the {report.protocol} protocol.
{wording.examples.capitalize()}: {counts}. {SERVED.get(report.served or "", "")}</p>
{warnings(report.warnings)}
<h2>Models</h2>{_models(report)}
{_ranking(report)}
{_periods(report)}
{_cold_start(report, wording)}
{_reliance(report)}
{_features(report)}
{grid(plots(report, answers, attention))}
{last}"""
    return document(f"{report.dataset}, release {report.release}", body)


def _models(report: Report) -> str:
    others = list(report.models[report.default_model].metrics or ())

    def scores(model: Scores) -> list[str]:
        return [shown(report.metric, each) for each in (model.valid, model.test, model.unseen)]

    rows = [
        [
            name,
            *scores(m),
            *(shown(metric, score) for metric, score in (m.metrics or {}).items()),
            *map(percent, (m.agreement, m.coverage if others else m.calibration_error)),
            "not served" if m.latency_ms is None else f"{m.latency_ms:,.3f} ms",
        ]
        for name, m in report.models.items()
    ]
    if mlp := report.mlp:
        rows.append(["plain MLP", *scores(mlp), *[""] * (len(others) + 3)])
    calibration = "intervals cover" if others else "calibration error"
    heads = "valid", "test", "unseen", *others, "agrees with teacher", calibration, "one node"
    return table(["", *heads], rows)


def _ranking(report: Report) -> str:
    if not (ranking := report.ranking):
        return ""
    rows = [
        [name, *(percent(x) for part in (each.all, each.repeats, each.new) for x in _figures(part))]
        for name, each in (ranking.models | ranking.baselines).items()
    ]
    heads = [f"{part}{x}" for part in ("", "repeats: ", "new: ") for x in ("MAP", "recall", "NDCG")]
    reached = ranking.reached
    walks = "".join(f"<li><bdi>{escape(name)}</bdi></li>" for name in ranking.walks)
    return (
        "<h2>The lists of ten</h2><p>Each is judged against every item that its row then wanted, "
        "whether or not that was a candidate. A repeat is an item that the row had had before. "
        "Popularity gives all rows one list, and the own past gives each what it had most.</p>"
        f"{table(['', *heads], rows)}<h2>Candidates</h2><p>A row's {ranking.candidates} "
        f"candidates reach {percent(reached.all)} of its items: {percent(reached.repeats)} of the "
        f"repeats, and {percent(reached.new)} of the new ones. These walks find them:</p>"
        f"<ul>{walks}</ul>"
    )


def _figures(scores: ListScores) -> tuple[float | None, ...]:
    return scores.map, scores.recall, scores.ndcg


def _periods(report: Report) -> str:
    models = {name: m.by_period for name, m in report.models.items() if m.by_period}
    if not models:
        return ""
    rows = [
        [
            period,
            f"{group.nodes:,}",
            *(shown(report.metric, m[period].score) for m in models.values()),
        ]
        for period, group in models[report.default_model].items()
    ]
    return (
        "<h2>Scores by period</h2><p>The test examples, each scored on what was known at its own "
        "time. A fall from one period to the next shows how soon a release needs a refresh.</p>"
        + table(["period", "examples", *models], rows)
    )


def _reliance(report: Report) -> str:
    if not report.reliance:
        return ""
    most = max(*map(abs, report.reliance.values()), 1e-6)
    digits = max(2 - int(np.floor(np.log10(most))), 0)

    def row(name: str, loss: float) -> list[str]:
        text = f"{100 * loss:z.1f} points"
        if scale_of(report.metric) is not Scale.SHARE:
            text = f"{loss:z,.{digits}f}"
        return [f"<bdi>{escape(name)}</bdi>", text, _bar(max(loss, 0) / most)]

    return (
        f"<h2>What {report.default_model} leans on</h2><p>How much worse its test score gets with "
        "one table or one column of links hidden. The task's name stands for the known labels. A "
        "table may matter and still show little, if another says the same.</p>"
        + table(["hidden", "loss", ""], starmap(row, report.reliance.items()))
    )


def _features(report: Report) -> str:
    if not report.features:
        return ""
    most = max(report.features.values()) or 1.0

    def row(name: str, share: float) -> list[str]:
        return [f'<bdi class="feature">{escape(name)}</bdi>', percent(share), _bar(share / most)]

    rows = list(starmap(row, report.features.items()))
    cut = ""
    if len(rows) > MOST_FEATURES:
        cut = f" These are the first {MOST_FEATURES} of {len(rows):,}, and report.json has all."
    return (
        "<h2>The features that matter most</h2><p>Each one's share of all effects on the default "
        "student's answers, over held-out examples. Features that say the same share the "
        f"credit.{cut}</p>{table(['feature', 'share', ''], rows[:MOST_FEATURES])}"
    )


def _bar(share: float) -> str:
    return f'<div class="bar" style="width:{12 * share:.1f}rem"></div>'


def _degrees(wording: Wording) -> list[str]:
    return [wording.degree, *DEGREES, wording.alone]


def _cold_start(report: Report, wording: Wording) -> str:
    models: dict[str, Scores | None] = {**report.models, "plain MLP": report.mlp}
    score = partial(shown, report.metric)
    rows = [
        [name, *(score(group.score) for group in m.by_degree.values()), score(m.no_edges)]
        for name, m in models.items()
        if m and m.by_degree
    ]
    counts = [g.nodes for g in (report.models[report.default_model].by_degree or {}).values()]
    sizes = [f"{count:,}" for count in (*counts, sum(counts))]
    heading = wording.cold_start.format(which="unseen" if report.nodes["unseen"] else "test")
    return heading + table(_degrees(wording), [[wording.examples, *sizes], *rows])


def _intervals(report: Report, wording: Wording) -> str:
    def cell(found: Intervals | None) -> str:
        return f"{found.coverage:.1%} ({amount(found.width)})" if found else percent(None)

    rows = [
        [name, *(cell(g.intervals) for g in m.by_degree.values()), cell(m.no_edges_intervals)]
        for name, m in report.models.items()
        if m.by_degree
    ]
    return (
        "<p>For the same groups as above: the share of labels that lie in their 90% "
        f"interval, and its median width.</p>{table(_degrees(wording), rows)}"
    )


def _confusion(answers: Answers, kind: Classification) -> str:
    scores, truth = answers.on(answers.data.judged)
    chosen = answers.decision.chosen(scores)
    chosen = np.pad(chosen, ((0, 0), (0, truth.shape[1] - chosen.shape[1])))
    shown = np.sort(np.argsort(-truth.sum(0), kind="stable")[:MOST_CLASSES])
    counts = truth[:, shown].T.astype(np.float32) @ chosen[:, shown].astype(np.float32)
    names = [f"<bdi>{escape(kind.names[index])}</bdi>" for index in shown]

    def cell(count: float, nodes: int) -> str:
        shade = f"background:rgb(31 119 180/{0.7 * count / max(nodes, 1):.2f})"
        return f'<td style="{shade}">{count:,.0f}</td>' if count else "<td></td>"

    rows = (
        f"<tr><th>{name}</th>{''.join(cell(count, nodes) for count in row)}</tr>"
        for name, row, nodes in zip(names, counts.tolist(), truth.sum(0)[shown], strict=True)
    )
    cut = f" These are the commonest {len(shown)}." if len(shown) < len(kind.names) else ""
    return (
        f"<p>A row is the true class, and a column the one given.{cut}</p>"
        f'<div class="scroll"><table class="confusion"><thead><tr><th></th>'
        f"{''.join(f'<th>{name}</th>' for name in names)}</tr></thead>{''.join(rows)}</table></div>"
    )
