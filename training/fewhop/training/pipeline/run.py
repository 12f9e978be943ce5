"""One training run, from a dataset to a release."""

import logging
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from inspect import Parameter
from pathlib import Path
from typing import Any

import torch

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.files import create_private_folder, sha256
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.tasks import shown
from fewhop.core.jit import Array
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report, Reports
from fewhop.training.data.dataset.dataset import Dataset
from fewhop.training.data.dataset.erased import without_erased
from fewhop.training.data.queries.examples import sampled, split_problem
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import EvalData, make_splits
from fewhop.training.engine import distributed
from fewhop.training.engine.tuning import tuned
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.pipeline.new_tasks import add_release, check_accepts
from fewhop.training.pipeline.recipes import Recipe, recipe_for
from fewhop.training.pipeline.refit import refitted
from fewhop.training.pipeline.results import Results
from fewhop.training.settings import (
    OPTIONS,
    Option,
    Settings,
    from_options,
    read_config,
    resolve,
    with_options,
)
from fewhop.training.students.cold_start import lone_without_offsets, mend_cold_start
from fewhop.training.students.mlp import Plain
from fewhop.training.teachers.external import bring

log = logging.getLogger(__name__)


def _keyword(marked: Option) -> Parameter:
    taken: Any = marked.keyword_type or marked.flag_type
    return Parameter(marked.name, Parameter.KEYWORD_ONLY, default=None, annotation=taken | None)


@with_options(_keyword)
def train(
    dataset: Dataset,
    out: str | os.PathLike[str],
    *,
    teacher: str | torch.nn.Module | None = None,
    teacher_scores: Any = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    **options: object,
) -> Report | Reports:
    """Train a teacher, distil the students, and add them to the model folder `out` as a release.

    A dataset with several tasks gives a release for each in turn, and their `Reports`.

    `teacher` is a kind to train, or a trained module that is called as `module(x, edge_index)`.
    `teacher_scores`, a path or a data frame, holds any other model's predictions by id.
    `tune_seconds` is spent on searching for better settings than the defaults. With `refit`, the
    models are trained again on all labels once they are scored, and those are served.

    An argument that is None takes its value from `config`, a TOML file or a mapping of the same
    shape, or else its default. `epochs` holds for the teacher and the students alike. A run that
    is interrupted adds no part of a release, and the same call again resumes it.
    """
    if unknown := options.keys() - OPTIONS.keys():
        raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
    if not isinstance(dataset, Dataset):
        raise FewhopError("train takes a Dataset. Make one with Dataset.load or its from_ methods.")
    is_module = isinstance(teacher, torch.nn.Module)
    is_described = isinstance(teacher, str) or options.get("teacher_layers") is not None
    if [is_module, is_described, teacher_scores is not None].count(True) > 1:
        raise FewhopError("Give one teacher: its scores, a module, or a kind and layers to train.")
    if not is_module:
        options["teacher"] = teacher
    if not isinstance(config, Mapping):
        config = read_config(Path(config)) if config else {}
    given, folder = from_options(options), ModelFolder.at(out)
    if dataset.parts:
        _refuse_settings_of_one_task(resolve(config, given))
    brought = teacher if is_module else teacher_scores
    # A mistake in the last task should not cost the wait for the others.
    runs = [
        (resolve({**each.settings, **config}, given), _prepared(each, folder))
        for each in dataset.each_task()
    ]
    reports = {
        each.snapshot.schema.task().name: _run(each, folder, settings, brought)
        for settings, each in runs
    }
    return Reports(tasks=reports) if dataset.parts else next(iter(reports.values()))


def _refuse_settings_of_one_task(settings: Settings) -> None:
    for name in ("metric", "positive_class", "precision"):
        if getattr(settings, name) is not None:
            raise FewhopError(
                f"{option(name)} is for one task, and there are several. Write it under that "
                f"task's [tasks.NAME], or name the task with {option('task')}."
            )


def _prepared(dataset: Dataset, folder: ModelFolder) -> Dataset:
    """Return the dataset of one task as it is trained on. Raises if it cannot be."""
    dataset = without_erased(dataset, folder.erased())
    if problem := split_problem(dataset.snapshot):
        raise FewhopError(problem, "too_few_labels")
    check_accepts(folder, dataset.snapshot)
    warnings = list(dataset.warnings)
    snapshot = sampled(dataset.snapshot, warnings.append)
    return replace(dataset, snapshot=snapshot, warnings=tuple(warnings))


def _run(dataset: Dataset, folder: ModelFolder, settings: Settings, brought: Any) -> Report:
    run = train_models(dataset, folder, settings, brought)

    def released() -> Report:
        results = run.scored()
        number = add_release(folder, dataset.snapshot, partial(results.write, dataset.name))
        run.remove_checkpoints()
        return results.report(dataset.name, number)

    return distributed.broadcast(released)


@dataclass(frozen=True)
class TrainedRun:
    """The models of one run, which are trained but not yet exported."""

    setup: TrainSetup
    eval_data: EvalData
    recipe: Recipe
    warnings: list[str]
    teacher: Teacher
    students: dict[str, Trained]
    baseline: Plain | None
    refits: dict[str, Trained]
    """The models that are served in place of those, if the run was asked to refit."""

    def scored(self) -> Results:
        """Export the models, and score them as they will be served."""
        log.info("Exporting and scoring")
        already_logged = len(self.warnings)
        results = self.recipe.results(self.setup, self.eval_data, self.warnings, self.recipe.words)
        results.add_teacher(self.teacher)
        for name, student in self.students.items():
            if self.baseline:
                mend_cold_start(self.setup, name, student, self.baseline)
            results.add_student(name, student)
        if self.baseline:
            results.add_mlp(self.baseline)
        results.finish()
        for name, model in self.refits.items():
            if self.baseline and name in self.students:
                model.network.lone = lone_without_offsets(self.students[name])
            results.serve_instead(name, model)
        for warning in self.warnings[already_logged:]:
            log.warning(warning)
        return results

    def remove_checkpoints(self) -> None:
        """Call this once the release is written. Until then, the run can be resumed."""
        shutil.rmtree(self.setup.checkpoints, ignore_errors=True)


def train_models(
    dataset: Dataset,
    folder: ModelFolder,
    settings: Settings,
    brought: Any = None,
    not_distilled: Array | None = None,
) -> TrainedRun:
    """Split the dataset, fit the scales, train the teacher and distil the students.

    `brought` is the user's own teacher, if there is one: a module, or a table of its predictions.
    No student is distilled on the `not_distilled` examples.
    """
    snapshot = dataset.snapshot
    recipe = recipe_for(snapshot.schema)
    recipe.check(settings, brings_teacher=brought is not None)
    device = _device(settings.device)
    _join_processes(device, snapshot, settings)

    data, eval_data = make_splits(
        snapshot,
        protocol=settings.protocol,
        seed=settings.seed,
        metric=settings.metric or dataset.metric,
        positive=settings.positive_class,
        precision=settings.precision,
        periods=dataset.periods,
    )
    data = replace(data, not_distilled=not_distilled, most_distilled=settings.distil_nodes)
    log.info(f"{dataset.name}: {recipe.size_in_words(eval_data)}, {data.kind.description}")
    scaling = fit_scaling(data, recipe.input_rules(settings))
    setup = TrainSetup(data, scaling, settings, device, Path())

    warnings = _warnings_on_data(dataset, setup)
    teacher = None if brought is None else bring(brought, setup, eval_data, warnings)
    warnings += recipe.warnings(setup, brings_teacher=teacher is not None)
    for warning in warnings:
        log.warning(warning)

    taught = teacher.scores(data.view, data.distil_examples).tobytes() if teacher else b""
    checkpoints = _checkpoints(snapshot, folder, settings, taught + data.seen.tobytes())
    setup = recipe.planned(replace(setup, checkpoints=checkpoints))
    with torch.random.fork_rng(devices=[]):
        teacher, students, baseline = _teacher_and_students(setup, recipe, teacher)
        refits = {}
        if settings.refit:
            refits = refitted(setup, eval_data, recipe, teacher, students, baseline)
    return TrainedRun(
        setup=setup,
        eval_data=eval_data,
        recipe=recipe,
        warnings=warnings,
        teacher=teacher,
        students=students,
        baseline=baseline,
        refits=refits,
    )


def _join_processes(device: torch.device, snapshot: Snapshot, settings: Settings) -> None:
    """Under torchrun, meet the other processes and check that all are making the same run."""
    distributed.join(device)
    if distributed.launched():
        ours = snapshot.fingerprint, settings.model_dump_json(exclude={"device"})
        if not distributed.for_all(ours == distributed.broadcast(lambda: ours)):
            raise FewhopError("torchrun's processes have different graphs or settings.")


def _warnings_on_data(dataset: Dataset, setup: TrainSetup) -> list[str]:
    warnings, kind = list(dataset.warnings), setup.data.kind
    if dataset.periods is not None and setup.settings.protocol == "transductive":
        warnings.append(
            f"{option('protocol')} transductive lets training see nodes from after its labels."
        )
    if unlearnt := kind.unlearnt:
        warnings.append(f"No training node has the class {listed(map(quoted, unlearnt), 5)}.")
    return warnings


def _teacher_and_students(
    setup: TrainSetup, recipe: Recipe, teacher: Teacher | None
) -> tuple[Teacher, dict[str, Trained], Plain | None]:
    """Train the teacher unless one is given, and any baseline. Then distil each student."""
    wanted = recipe.students(setup.settings)
    to_tune = len(wanted) + (teacher is None and recipe.tunes_teacher)
    seconds = setup.settings.tune_seconds / to_tune
    if teacher is None:
        log.info("Training the teacher")
        own = seconds if recipe.tunes_teacher else 0
        teacher = tuned("teacher", setup, recipe.train_teacher, lambda found: found.served, own)
        _announce(setup, "teacher", teacher.served)
    baseline = recipe.train_baseline(setup)
    # A search may end elsewhere the next time, and a student must not resume under another teacher.
    setup = setup.within(teacher.served.settings.model_dump_json() if teacher.served else "")
    teacher = teacher.remembering(setup.data.view, setup.data.distil_examples)
    teacher = recipe.assisted(setup, teacher, baseline)
    students: dict[str, Trained] = {}
    for name, distil in wanted.items():
        log.info("Distilling %s", name)
        from_teacher = partial(distil, teacher=teacher)
        students[name] = tuned(name, setup, from_teacher, lambda found: found, seconds)
        _announce(setup, name, students[name])
    return teacher, students, baseline


def _announce(setup: TrainSetup, name: str, model: Trained | None) -> None:
    kind = setup.data.kind
    figure = shown(kind.metric, kind.figure(model.fitted.valid_score) if model else None)
    log.info(f"{name}: {kind.metric} of about {figure} on the validation nodes")


def _checkpoints(snapshot: Snapshot, folder: ModelFolder, settings: Settings, given: bytes) -> Path:
    """Make a place outside the model folder, which only the same run will find again."""
    chosen = settings.model_dump_json(exclude={"device"})
    task = snapshot.schema.task().name  # The fingerprint is the same for each task of a graph.
    run = f"{version('fewhop')}{snapshot.fingerprint}{task}{folder.path}{chosen}"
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
            f"{torch.cuda.device_count()} CUDA devices. Use {option('device', 'cpu')}."
        )
    return torch.device(kind, int(index)) if index else torch.device(kind)
