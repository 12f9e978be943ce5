"""One training run, from a dataset to a release."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.files import cache_directory, sha256
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.model import Model
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import REPORT, TEACHER, ModelEntry, feature_files, write_release
from fewhop.core.releases.report import ModelReport, Report
from fewhop.training.datasets.dataset import Dataset
from fewhop.training.evaluation import report_on, student_answers, teacher_answers
from fewhop.training.export import check_parity, to_onnx
from fewhop.training.genn import train_genn
from fewhop.training.networks import Job, Trained
from fewhop.training.protocols import Exam, divide
from fewhop.training.scaling import fit_scaling
from fewhop.training.settings import Settings, read_config, resolve
from fewhop.training.teacher import Teacher, train_teacher

log = logging.getLogger(__name__)
STUDENTS: dict[str, Callable[[Job, Teacher], Trained]] = {"genn": train_genn}


def train(
    dataset: Dataset,
    out: str | os.PathLike[str],
    *,
    teacher: str | None = None,
    teacher_layers: int | None = None,
    students: str | Sequence[str] | None = None,
    protocol: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    search_lambdas: bool | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> Report:
    """Train a teacher, distil the students, and add them to the model folder `out` as a release.

    An argument that is None takes its value from `config`, a TOML file or a mapping of the same
    shape, or else its default. `epochs` holds for the teacher and the students alike. A run that
    is interrupted leaves `out` as it was, and the same call again resumes it.
    """
    if not isinstance(dataset, Dataset):
        raise FewhopError("train takes a Dataset. Make one with Dataset.load or Dataset.from_pyg.")
    if isinstance(students, str):
        students = [name.strip() for name in students.split(",")]
    settings = resolve(
        config if isinstance(config, Mapping) else read_config(Path(config)) if config else {},
        {
            "students": students,
            "protocol": protocol,
            "seed": seed,
            "device": device,
            "teacher": {"kind": teacher, "layers": teacher_layers, "epochs": epochs},
            "genn": {"epochs": epochs, "search_lambdas": search_lambdas},
        },
    )
    return _run(dataset, ModelFolder.at(out), settings)


def _run(dataset: Dataset, folder: ModelFolder, settings: Settings) -> Report:
    snapshot, warnings = dataset._snapshot, list(dataset.warnings)
    device = _device(settings.device)
    folder.check_accepts(snapshot)
    task, exam = divide(snapshot, settings.protocol, settings.seed)
    log.info(
        f"{dataset.name}: {snapshot.nodes:,} nodes, {snapshot.edges:,} edges, "
        f"{len(snapshot.schema.columns):,} columns, {len(task.classes):,} classes"
    )
    for warning in warnings:
        log.warning(warning)

    job = Job(task, fit_scaling(task), settings, device, _checkpoints(snapshot, folder, settings))
    with torch.random.fork_rng(devices=[]):
        log.info("Training the teacher")
        teacher = train_teacher(job)
        trained: dict[str, Trained] = {TEACHER: teacher}
        for name in dict.fromkeys(settings.students):
            log.info("Distilling %s", name)
            trained[name] = STUDENTS[name](job, teacher)

    log.info("Exporting and scoring")
    files = feature_files(snapshot.schema, job.scaling)
    entries, scores = _export(trained, job, exam, files, warnings)
    for warning in warnings[len(dataset.warnings) :]:
        log.warning(warning)
    counted = {"train": task.train, "valid": exam.valid, "test": exam.test, "unseen": exam.unseen}
    report = Report(
        release=0,
        metric="accuracy",
        default_model=max(settings.students, key=lambda name: scores[name].valid),
        models=scores,
        dataset=dataset.name,
        protocol=settings.protocol,
        seed=settings.seed,
        nodes={name: len(rows) for name, rows in counted.items()},
        warnings=warnings,
    )

    def write(path: Path, number: int, graph_id: str) -> None:
        numbered = report.model_copy(update={"release": number})
        write_release(
            path,
            files | {REPORT: numbered.model_dump_json(indent=1).encode()},
            release=number,
            graph_id=graph_id,
            classes=task.classes,
            default_model=report.default_model,
            models=entries,
        )

    number = folder.add_release(snapshot, write)
    shutil.rmtree(job.checkpoints, ignore_errors=True)
    return report.model_copy(update={"release": number})


def _export(
    trained: dict[str, Trained], job: Job, exam: Exam, files: dict[str, bytes], warnings: list[str]
) -> tuple[dict[str, ModelEntry], dict[str, ModelReport]]:
    """Add each model's files to `files`, and score it as exported. The teacher comes first."""
    entries, scores, taught = {}, {}, None
    for name, item in trained.items():
        names = {"onnx": f"{name}.onnx", "weights": f"{name}.safetensors"}
        files[names["weights"]] = safetensors.torch.save(item.network.cpu().state_dict())
        files[names["onnx"]] = to_onnx(item, exam.view, job.scaling)
        model = Model.of(item.encoder, job.scaling, files[names["onnx"]])
        check_parity(name, item, model, exam.view)
        if isinstance(item, Teacher):
            taught = teacher_answers(item, model, exam, warnings)
            scores[name] = report_on(model, taught, None, exam, item.layers)
        else:
            scores[name] = report_on(model, student_answers(model, exam), taught, exam, item.layers)
        entries[name] = ModelEntry(
            encoder=item.encoder.spec(), files=names, settings=item.settings.model_dump(mode="json")
        )
    return entries, scores


def _checkpoints(snapshot: Snapshot, folder: ModelFolder, settings: Settings) -> Path:
    """A place outside the model folder, which only the same run will find again."""
    chosen = settings.model_dump_json(exclude={"device"})
    run = f"{version('fewhop')}{snapshot.fingerprint}{folder.path}{chosen}"
    path = cache_directory() / "checkpoints" / sha256(os.fsencode(run))[:24]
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
