"""fewhop train"""

import logging
import shlex
import textwrap
from contextlib import closing
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Json
from fewhop.core.errors import FewhopError, flag, quoted
from fewhop.core.inference.tasks import shown
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import SERVED, RankingReport, Report, Reports, Scores, amount
from fewhop.training import settings

_CLASSES = 10


def _flag(option: settings.Option) -> Parameter:
    is_switch = option.flag_type is bool
    declared = Option(flag(option.name), metavar=option.metavar, help=option.help)
    taken = bool if is_switch else option.flag_type | None
    return Parameter(
        option.name,
        Parameter.KEYWORD_ONLY,
        default=False if is_switch else None,
        annotation=Annotated[taken, declared],
    )


@takes_data
@settings.with_options(_flag)
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="FOLDER", help="The model folder to add a release to.")],
    teacher_scores: Annotated[
        Path | None, Option(metavar="FILE", help="Distil from these predictions, by node id.")
    ] = None,
    tune: Annotated[
        bool, Option("--tune", help="Search for better settings than the defaults.")
    ] = False,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="More settings.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Train a teacher, distil its students, and write the next release.

    Each task of a graph.toml gets a release, unless --task names one. An interrupted run adds no
    part of a release, and the same command resumes it.
    """
    from fewhop.training import train as run
    from fewhop.training.engine import distributed

    if distributed.rank() > 0:
        logging.getLogger("fewhop").setLevel(logging.ERROR)
    # A switch that is off was not given, and so does not override the file of settings.
    options = {name: value for name, value in options.items() if value is not False}
    if tune and options.get("tune_seconds") is None:
        options["tune_seconds"] = settings.TUNE_SECONDS
    dataset = data.read()
    report = run(dataset, out, teacher_scores=teacher_scores, config=config, **options)
    if distributed.rank() > 0:
        return
    if as_json:
        print(report.model_dump_json(indent=1))
        return
    reports = (
        report.tasks
        if isinstance(report, Reports)
        else {dataset.snapshot.schema.task().name: report}
    )
    print(tables(report))
    for task, each in reports.items():
        print(_next_step(out, task, each.release))


def _next_step(out: Path, task: str, release: int) -> str:
    """Say how to put the release to use, which depends on the one that servers use now."""
    folder, wrote = shlex.quote(str(out)), f"Wrote release {release}."
    promote = f"fewhop promote {folder} {release}"
    if len(ModelFolder.at(out).task_keys()) > 1:
        wrote, promote = f"Wrote release {release} of {task}.", f"{promote} {flag('task', task)}"
    try:
        with closing(Catalog.open(ModelFolder.at(out), None, task=task)) as catalog:
            current = catalog.current().release
    except FewhopError:  # The store decides, and it cannot be asked from here.
        return f"{wrote} To make it current: {promote} --store URL"
    if current == release:
        return f"{wrote} Serve it with: fewhop serve {folder}"
    return f"{wrote} Release {current} is still the current one. To change that: {promote}"


def tables(report: Report | Reports) -> str:
    """Lay out a report for the terminal, or that of each task under its name."""
    if isinstance(report, Report):
        return table(report)
    return "\n".join(f"Task {name}\n{table(each)}\n" for name, each in report.tasks.items())


def table(report: Report) -> str:
    """Lay out a report for the terminal."""
    width = max(len(report.metric), 10)
    default = report.models[report.default_model]
    has_intervals = default.coverage is not None

    def scores(model: Scores) -> list[str]:
        return [shown(report.metric, each) for each in (model.valid, model.test, model.unseen)]

    heads = _cells("valid", "test", "unseen", "agrees", "covers" if has_intervals else "ECE")
    lines = [f"{report.metric:<{width}}{heads}{'one node':>13}"]
    for name, model in report.models.items():
        calibration = model.coverage if has_intervals else model.calibration_error
        cells = _cells(*scores(model), model.agreement, calibration)
        latency = "not served" if model.latency_ms is None else f" {model.latency_ms:,.3f} ms"
        mark = "  default" if name == report.default_model else ""
        lines.append(f"{name:<{width}}{cells}{latency:>13}{mark}")
    if mlp := report.mlp:
        lines.append(f"{'plain MLP':<{width}}{_cells(*scores(mlp))}")
    if report.ranking:
        lines += _ranking_lines(report.ranking)
    elif report.default_reason:
        reason = f"The default is {report.default_model}. {report.default_reason}"
        lines.append(f"\n{textwrap.fill(reason, width=100)}")
    if default.classes:
        ranked = sorted(
            default.classes.items(), key=lambda c: (c[0] != report.positive_class, -c[1].nodes)
        )
        names = [quoted(name) for name, _ in ranked[:_CLASSES]]
        width = max(width, *map(len, names))
        heads = _cells("nodes", "prec.", "recall", "F1", "AUC", "AP")
        lines.append(f"\n{report.default_model:<{width}}{heads}")
        for name, (_, c) in zip(names, ranked, strict=False):
            cells = _cells(
                f"{c.nodes:,}", c.precision, c.recall, c.f1, c.roc_auc, c.average_precision
            )
            lines.append(f"{name:<{width}}{cells}")
        if len(ranked) > _CLASSES:
            lines.append(f"The report has {len(ranked) - _CLASSES:,} more classes.")
    if default.metrics and default.interval_width is not None:
        figures = ", ".join(f"{name} {shown(name, x)}" for name, x in default.metrics.items())
        lines.append(
            f"{report.default_model} has {figures}. "
            f"Its median 90% interval is {amount(default.interval_width)} wide."
        )
    if any(each.threshold is not None for each in (default.classes or {}).values()):
        lines.append("Each class has its own threshold, which the report gives.")
    elif default.threshold is not None:
        lines.append(f"The threshold is {default.threshold:.4g}.")
    if report.served:
        lines.append(SERVED[report.served])
    return "\n".join(lines)


def _ranking_lines(ranking: RankingReport) -> list[str]:
    lines = [f"\n{'at 10':<10}{_cells('MAP', 'recall', 'NDCG', 'repeats', 'new')}"]
    for name, each in (ranking.models | ranking.baselines).items():
        whole = each.all.map, each.all.recall, each.all.ndcg
        lines.append(f"{name:<10}{_cells(*whole, each.repeats.map, each.new.map)}")
    reached = ranking.reached
    lines.append(f"{'reached':<10}{_cells('', reached.all, '', reached.repeats, reached.new)}")
    return [
        *lines,
        "The last two columns are the MAP on items that a row had had before, and on new ones.",
        f"The last line is the share of a row's items among its {ranking.candidates} candidates.",
    ]


def _cells(*values: float | str | None) -> str:
    texts = ("-" if v is None else v if isinstance(v, str) else f"{v:.1%}" for v in values)
    return "".join(f" {text:>7}" for text in texts)
