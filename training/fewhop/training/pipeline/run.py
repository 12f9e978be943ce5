"""One training run, from a dataset to a release."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.files import create_private_folder, sha256
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report, shown
from fewhop.training.data.datasets.dataset import Dataset
from fewhop.training.data.erased import without_erased
from fewhop.training.data.linked.examples import examples_of, narrowed
from fewhop.training.data.linked.scaling import fit_linked_scaling
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import EvalData, make_splits
from fewhop.training.engine import distributed
from fewhop.training.engine.tuning import tuned
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.pipeline.recipes import Students, recipes
from fewhop.training.pipeline.refit import refitted
from fewhop.training.pipeline.results import Results
from fewhop.training.settings import Settings, merged, read_config, resolve, with_epochs
from fewhop.training.students.cold_start import lone_without_offsets, mend_cold_start
from fewhop.training.students.mlp import Plain, train_plain
from fewhop.training.teachers.external import bring
from fewhop.training.teachers.kinds import with_defaults
from fewhop.training.teachers.spectral import with_spectral_help

log = logging.getLogger(__name__)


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
    known_labels: str | None = None,
    refit: bool | None = None,
    search_lambdas: bool | None = None,
    tune_seconds: float | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> Report:
    """Train a teacher, distil the students, and add them to the model folder `out` as a release.

    `teacher` is a kind to train, or a trained module that is called as `module(x, edge_index)`.
    `teacher_scores`, a path or a data frame, holds any other model's predictions by id.
    `tune_seconds` is spent on searching for better settings than the defaults. With `refit`, the
    models are trained again on all labels once they are scored, and those are served.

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
    given = {
        "students": students,
        "protocol": protocol,
        "seed": seed,
        "device": device,
        "metric": metric,
        "positive_class": positive_class,
        "precision": precision,
        "known_labels": known_labels,
        "refit": refit,
        "tune_seconds": tune_seconds,
        "teacher": {"kind": None if module is not None else teacher, "layers": teacher_layers},
        "genn": {"search_lambdas": search_lambdas},
    }
    chosen = config if isinstance(config, Mapping) else read_config(Path(config)) if config else {}
    settings = resolve({**dataset._settings, **chosen}, merged(with_epochs(epochs), given))
    return _run(
        dataset, ModelFolder.at(out), settings, teacher_scores if module is None else module
    )


def _run(dataset: Dataset, folder: ModelFolder, settings: Settings, brought: Any) -> Report:
    dataset = without_erased(dataset, folder.erased())
    folder.check_accepts(dataset._snapshot)
    finish = trained(dataset, folder, settings, brought)

    def released() -> Report:
        with finish() as results:
            number = folder.add_release(dataset._snapshot, partial(results.write, dataset.name))
        return results.report(dataset.name, number)

    return distributed.broadcast(released)


def trained(
    dataset: Dataset,
    folder: ModelFolder,
    settings: Settings,
    brought: Any,
    spared: Array | None = None,
) -> Callable[[], AbstractContextManager[Results]]:
    """Train. What it returns exports and scores, and keeps the checkpoints until it ends well."""
    snapshot, warnings = dataset._snapshot, list(dataset.warnings)
    recipe = recipes(settings, snapshot.tables is not None, brought is not None)
    distributed.join(device := _device(settings.device))
    if distributed.launched():
        ours = snapshot.fingerprint, settings.model_dump_json(exclude={"device"})
        if not distributed.for_all(ours == distributed.broadcast(lambda: ours)):
            raise FewhopError("torchrun's processes have different graphs or settings.")
    aims = settings.metric or dataset._metric, settings.positive_class, settings.precision
    if tables := snapshot.tables:
        snapshot = examples_of(tables, snapshot.version)
    task, data = make_splits(
        snapshot, settings.protocol, settings.seed, *aims, periods=dataset._periods
    )
    task = replace(task, spared=spared, most_distilled=settings.distil_nodes)
    columns = snapshot.feature_schema.features
    sizes = f"{snapshot.nodes:,} nodes, {snapshot.edges:,} edges, {columns:,} columns"
    if tables:
        task, data = narrowed(task, data)
        sizes = f"{tables.rows:,} rows, {tables.links:,} links, {snapshot.nodes:,} examples"
    labels = "numbers as labels" if snapshot.regression else f"{task.spec.outputs:,} classes"
    log.info(f"{dataset.name}: {sizes}, {labels}")
    if dataset._periods is not None and settings.protocol == "transductive":
        warnings.append("--protocol transductive lets training see nodes from after its labels.")
    if unlearnt := task.spec.names[len(task.spec.classes) :]:
        warnings.append(f"No training node has the class {listed(map(quoted, unlearnt), 5)}.")
    setup = TrainSetup(
        task, (fit_linked_scaling if tables else fit_scaling)(task), settings, device, Path()
    )
    teacher = None if brought is None else bring(brought, setup, data, warnings)
    if snapshot.feature_schema.edge_columns and (teacher or with_defaults(setup).conv != "gen"):
        warnings.append("No model of this run reads the edge features. --teacher revgnn does.")
    for warning in warnings:
        log.warning(warning)

    taught = teacher.scores(task.view, task.distil).tobytes() if teacher else b""
    given = taught + task.seen.tobytes()
    setup = replace(setup, checkpoints=_checkpoints(snapshot, folder, settings, given))
    with torch.random.fork_rng(devices=[]):
        teacher, students = _models(setup, teacher, *recipe)
        again = refitted(setup, data, teacher, students, *recipe) if settings.refit else {}
        featured = columns and setup.scaling.inputs
        mlp = train_plain(setup) if featured and len(task.train) > 2 else None
    return partial(_scored, setup, data, warnings, teacher, students, mlp, again)


@contextmanager
def _scored(
    setup: TrainSetup,
    data: EvalData,
    warnings: list[str],
    teacher: Teacher,
    students: dict[str, Trained],
    mlp: Plain | None,
    again: dict[str, Trained],
) -> Iterator[Results]:
    log.info("Exporting and scoring")
    said = len(warnings)
    results = Results(setup, data, warnings)
    results.add_teacher(teacher)
    for name, student in students.items():
        if mlp:
            mend_cold_start(setup, name, student, mlp)
        results.add_student(name, student)
    if mlp:
        results.add_mlp(mlp)
    results.finish()
    for name, model in again.items():
        if mlp and name in students:
            model.network.lone = lone_without_offsets(students[name])
        results.serve_instead(name, model)
    for warning in warnings[said:]:
        log.warning(warning)
    yield results
    shutil.rmtree(setup.checkpoints, ignore_errors=True)


def _models(
    setup: TrainSetup,
    teacher: Teacher | None,
    teach: Callable[[TrainSetup], Teacher],
    wanted: Students,
) -> tuple[Teacher, dict[str, Trained]]:
    seconds = setup.settings.tune_seconds / (len(wanted) + (teacher is None))
    if teacher is None:
        log.info("Training the teacher")
        teacher = tuned("teacher", setup, teach, lambda found: found.served, seconds)
        _announce(setup, "teacher", teacher.served)
    # A search may end elsewhere the next time, and a student must not resume under another teacher.
    shape = teacher.served.settings.model_dump_json() if teacher.served else ""
    setup = setup.within(shape)
    teacher = with_spectral_help(setup, teacher.remembering(setup.task.view, setup.task.distil))
    students = dict[str, Trained]()
    for name, fit in wanted.items():
        log.info("Distilling %s", name)
        distil = partial(fit, teacher=teacher)
        students[name] = tuned(name, setup, distil, lambda found: found, seconds)
        _announce(setup, name, students[name])
    return teacher, students


def _announce(setup: TrainSetup, name: str, model: Trained | None) -> None:
    spec = setup.task.spec
    figure = shown(spec.metric, spec.figure(model.fitted.valid_score) if model else None)
    log.info(f"{name}: {spec.metric} of about {figure} on the validation nodes")


def _checkpoints(snapshot: Snapshot, folder: ModelFolder, settings: Settings, given: bytes) -> Path:
    """A place outside the model folder, which only the same run will find again."""
    chosen = settings.model_dump_json(exclude={"device"})
    run = f"{version('fewhop')}{snapshot.fingerprint}{folder.path}{chosen}"
    path = folder.checkpoints(sha256(os.fsencode(run) + given)[:24])
    create_private_folder(path)
    return path


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and distributed.launched():
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise FewhopError(f"There is no device {quoted(name)}. Choose cpu, cuda, cuda:N or auto.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise FewhopError(
            f"{name} was asked for, but this torch ({torch.__version__}) sees "
            f"{torch.cuda.device_count()} CUDA devices. Use --device cpu."
        )
    return torch.device(kind, int(index)) if index else torch.device(kind)
