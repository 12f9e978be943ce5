"""fewhop train"""

import logging
import shlex
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Json
from fewhop.core.errors import quoted
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import REGRESSION_METRICS, SERVED, Report, Scores, amount, shown

_CLASSES = 10
TUNE_SECONDS = 600


@takes_data
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="FOLDER", help="The model folder to add a release to.")],
    teacher: Annotated[
        str | None, Option(help="sage (the default), gcn, gat, appnp, sgc or revgnn.")
    ] = None,
    teacher_layers: Annotated[
        int | None, Option(help="By default 2 or 3; 10 for appnp, 28 for revgnn.")
    ] = None,
    teacher_scores: Annotated[
        Path | None, Option(metavar="FILE", help="Distil from these predictions, by node id.")
    ] = None,
    students: Annotated[
        str | None,
        Option(metavar="NAME,...", help="By default genn,epic,context; with --graph epic,history."),
    ] = None,
    protocol: Annotated[
        str | None, Option(help="inductive (the default), transductive or strict.")
    ] = None,
    epochs: Annotated[int | None, Option(help="For the teacher and the students alike.")] = None,
    seed: Annotated[int | None, Option(help="By default 0.")] = None,
    device: Annotated[str | None, Option(help="cpu (the default), cuda, cuda:N or auto.")] = None,
    metric: Annotated[
        str | None,
        Option(help="accuracy, roc_auc, average_precision, macro_f1; r2, mae or rmse."),
    ] = None,
    positive_class: Annotated[
        str | None, Option(metavar="CLASS", help="Always give its score, and fit its threshold.")
    ] = None,
    precision: Annotated[float | None, Option(help="Fit that threshold to this.")] = None,
    known_labels: Annotated[
        str | None,
        Option(help="Which labels of other nodes the served models read: all or training."),
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="After scoring, train again on all labels, and serve that.")
    ] = False,
    search_lambdas: Annotated[
        bool, Option("--search-lambdas", help="Search for the weights of GENN's losses.")
    ] = False,
    tune: Annotated[
        bool, Option("--tune", help="Search for better settings than the defaults.")
    ] = False,
    tune_seconds: Annotated[
        float | None, Option(help=f"For this long. By default {TUNE_SECONDS}.")
    ] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="More settings.")] = None,
    as_json: Json = False,
) -> None:
    """Train a teacher, distil its students, and write the next release.

    An interrupted run leaves the folder as it was, and the same command resumes it.
    """
    from fewhop.training import train as run
    from fewhop.training.engine import distributed

    if distributed.rank() > 0:
        logging.getLogger("fewhop").setLevel(logging.ERROR)
    report = run(
        data.read(),
        out,
        teacher=teacher,
        teacher_layers=teacher_layers,
        teacher_scores=teacher_scores,
        students=students,
        protocol=protocol,
        epochs=epochs,
        seed=seed,
        device=device,
        metric=metric,
        positive_class=positive_class,
        precision=precision,
        known_labels=known_labels,
        refit=refit or None,
        search_lambdas=search_lambdas or None,
        tune_seconds=TUNE_SECONDS if tune and tune_seconds is None else tune_seconds,
        config=config,
    )
    if distributed.rank() > 0:
        return
    if as_json:
        print(report.model_dump_json(indent=1))
        return
    print(table(report))
    current = ModelFolder.at(out).current().manifest.release
    if current == report.release:
        print(f"Wrote release {current}. Serve it with: fewhop serve {shlex.quote(str(out))}")
    else:
        print(
            f"Wrote release {report.release}. Release {current} is still the current one. "
            f"To change that: fewhop promote {shlex.quote(str(out))} {report.release}"
        )


def table(report: Report) -> str:
    width = max(len(report.metric), 10)
    numbers = report.metric in REGRESSION_METRICS

    def scores(model: Scores) -> list[str]:
        return [shown(report.metric, each) for each in (model.valid, model.test, model.unseen)]

    heads = _cells("valid", "test", "unseen", "agrees", "covers" if numbers else "ECE")
    lines = [f"{report.metric:<{width}}{heads}{'one node':>13}"]
    for name, model in report.models.items():
        calibration = model.coverage if numbers else model.calibration_error
        cells = _cells(*scores(model), model.agreement, calibration)
        latency = "not served" if model.latency_ms is None else f" {model.latency_ms:,.3f} ms"
        mark = "  default" * (name == report.default_model)
        lines.append(f"{name:<{width}}{cells}{latency:>13}{mark}")
    if mlp := report.mlp:
        lines.append(f"{'plain MLP':<{width}}{_cells(*scores(mlp))}")
    if report.default_reason:
        reason = f"The default is {report.default_model}. {report.default_reason}"
        lines.append(f"\n{textwrap.fill(reason, width=100)}")
    default = report.models[report.default_model]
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


def _cells(*values: float | str | None) -> str:
    texts = ("-" if v is None else v if isinstance(v, str) else f"{v:.1%}" for v in values)
    return "".join(f" {text:>7}" for text in texts)
