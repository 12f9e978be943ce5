"""fewhop train"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.options import DataDir, Source
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report


def train(
    source: Source,
    out: Annotated[Path, Option(metavar="FOLDER", help="The model folder to add a release to.")],
    data_dir: DataDir = None,
    teacher: Annotated[str | None, Option(help="sage (the default) or gcn.")] = None,
    teacher_layers: Annotated[int | None, Option(help="By default 2 or 3.")] = None,
    students: Annotated[str | None, Option(metavar="NAME,...", help="genn.")] = None,
    protocol: Annotated[
        str | None, Option(help="inductive (the default), transductive or strict.")
    ] = None,
    epochs: Annotated[int | None, Option(help="For the teacher and the students alike.")] = None,
    seed: Annotated[int | None, Option(help="By default 0.")] = None,
    device: Annotated[str | None, Option(help="cpu (the default), cuda, cuda:N or auto.")] = None,
    search_lambdas: Annotated[
        bool, Option("--search-lambdas", help="Search for the weights of GENN's losses.")
    ] = False,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="More settings.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Train a teacher, distil its students, and write the next release.

    An interrupted run leaves the folder as it was, and the same command resumes it.
    """
    from fewhop import training

    report = training.train(
        training.Dataset.load(source, data_dir),
        out,
        teacher=teacher,
        teacher_layers=teacher_layers,
        students=students,
        protocol=protocol,
        epochs=epochs,
        seed=seed,
        device=device,
        search_lambdas=search_lambdas or None,
        config=config,
    )
    if as_json:
        print(report.model_dump_json(indent=1))
        return
    print(table(report))
    current = ModelFolder.at(out).current().manifest.release
    if current == report.release:
        print(f"Wrote release {current}. Serve it with: fewhop serve {out}")
    else:
        print(
            f"Wrote release {report.release}. Release {current} is still the current one. "
            f"To change that: fewhop promote {out} {report.release}"
        )


def table(report: Report) -> str:
    lines = [
        f"{report.metric:<10}{'valid':>8}{'test':>8}{'unseen':>8}{'agrees':>8}{'one node':>13}"
    ]
    for name, model in report.models.items():
        scores = model.valid, model.test, model.unseen, model.agreement
        cells = "".join(f"{'-' if score is None else format(score, '.1%'):>8}" for score in scores)
        lines.append(f"{name:<10}{cells}{model.latency_ms:>10.3f} ms")
    return "\n".join(lines)
