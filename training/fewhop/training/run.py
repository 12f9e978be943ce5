"""One training run, from a dataset to a release."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.files import cache_directory, sha256
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report
from fewhop.training.datasets.dataset import Dataset
from fewhop.training.epic import train_epic
from fewhop.training.genn import train_genn
from fewhop.training.networks import Job, Teacher, Trained
from fewhop.training.protocols import divide
from fewhop.training.results import Results
from fewhop.training.scaling import fit_scaling
from fewhop.training.settings import Settings, read_config, resolve
from fewhop.training.teachers.brought import bring
from fewhop.training.teachers.own import train_teacher

log = logging.getLogger(__name__)
STUDENTS: dict[str, Callable[[Job, Teacher], Trained]] = {"genn": train_genn, "epic": train_epic}


def train(
    dataset: Dataset,
    out: str | os.PathLike[str],
    *,
    teacher: str | torch.nn.Module | None = None,
    teacher_scores: Any = None,
    teacher_layers: int | None = None,
    students: str | Sequence[str] | None = None,
    protocol: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    metric: str | None = None,
    positive_class: str | int | None = None,
    precision: float | None = None,
    search_lambdas: bool | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> Report:
    """Train a teacher, distil the students, and add them to the model folder `out` as a release.

    `teacher` is a kind to train, or a trained module that is called as `module(x, edge_index)`.
    `teacher_scores`, a path or a data frame, holds any other model's predictions by id.

    An argument that is None takes its value from `config`, a TOML file or a mapping of the same
    shape, or else its default. `epochs` holds for the teacher and the students alike. A run that
    is interrupted leaves `out` as it was, and the same call again resumes it.
    """
    if not isinstance(dataset, Dataset):
        raise FewhopError("train takes a Dataset. Make one with Dataset.load or its from_ methods.")
    module = teacher if isinstance(teacher, torch.nn.Module) else None
    to_train = isinstance(teacher, str) or teacher_layers is not None
    if to_train + (module is not None) + (teacher_scores is not None) > 1:
        raise FewhopError("Give one teacher: its scores, a module, or a kind and layers to train.")
    if isinstance(students, str):
        students = [name.strip() for name in students.split(",")]
    settings = resolve(
        config if isinstance(config, Mapping) else read_config(Path(config)) if config else {},
        {
            "students": students,
            "protocol": protocol,
            "seed": seed,
            "device": device,
            "metric": metric,
            "positive_class": positive_class,
            "precision": precision,
            "teacher": {
                "kind": None if module is not None else teacher,
                "layers": teacher_layers,
                "epochs": epochs,
            },
            "genn": {"epochs": epochs, "search_lambdas": search_lambdas},
            "epic": {"epochs": epochs},
        },
    )
    return _run(
        dataset, ModelFolder.at(out), settings, teacher_scores if module is None else module
    )


def _run(dataset: Dataset, folder: ModelFolder, settings: Settings, brought: Any) -> Report:
    snapshot, warnings = dataset._snapshot, list(dataset.warnings)
    device = _device(settings.device)
    folder.check_accepts(snapshot)
    aims = settings.metric or dataset._metric, settings.positive_class, settings.precision
    task, exam = divide(snapshot, settings.protocol, settings.seed, *aims)
    log.info(
        f"{dataset.name}: {snapshot.nodes:,} nodes, {snapshot.edges:,} edges, "
        f"{len(snapshot.schema.columns):,} columns, {len(task.goal.classes):,} classes"
    )
    if unlearnt := task.goal.names[len(task.goal.classes) :]:
        warnings.append(f"No training node has the class {listed(map(quoted, unlearnt), 5)}.")
    job = Job(task, fit_scaling(task), settings, device, Path())
    teacher = None if brought is None else bring(brought, job, exam, warnings)
    reads_edges = settings.teacher.kind == "revgnn" and settings.teacher.conv in (None, "gen")
    if snapshot.schema.edge_columns and not (reads_edges and teacher is None):
        warnings.append("No model of this run reads the edge features. --teacher revgnn does.")
    for warning in warnings:
        log.warning(warning)
    said = len(warnings)

    lessons = teacher.scores(task.view, task.distil).tobytes() if teacher else b""
    job = replace(job, checkpoints=_checkpoints(snapshot, folder, settings, lessons))
    with torch.random.fork_rng(devices=[]):
        if teacher is None:
            log.info("Training the teacher")
            teacher = train_teacher(job)
        students = {}
        for name in dict.fromkeys(settings.students):
            log.info("Distilling %s", name)
            students[name] = STUDENTS[name](job, teacher)

    log.info("Exporting and scoring")
    results = Results(job, exam, warnings)
    results.add_teacher(teacher)
    for name, student in students.items():
        results.add_student(name, student)
    for warning in warnings[said:]:
        log.warning(warning)
    number = folder.add_release(snapshot, partial(results.write, dataset.name))
    shutil.rmtree(job.checkpoints, ignore_errors=True)
    return results.report(dataset.name, number)


def _checkpoints(
    snapshot: Snapshot, folder: ModelFolder, settings: Settings, lessons: bytes
) -> Path:
    """A place outside the model folder, which only the same run will find again."""
    chosen = settings.model_dump_json(exclude={"device"})
    run = f"{version('fewhop')}{snapshot.fingerprint}{folder.path}{chosen}"
    path = cache_directory() / "checkpoints" / sha256(os.fsencode(run) + lessons)[:24]
    path.mkdir(parents=True, exist_ok=True)
    return path


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise FewhopError(f"There is no device {quoted(name)}. Choose cpu, cuda, cuda:N or auto.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise FewhopError(
            f"{name} was asked for, but this torch ({torch.__version__}) sees "
            f"{torch.cuda.device_count()} CUDA devices. Use --device cpu."
        )
    return torch.device(kind, int(index)) if index else torch.device(kind)
