"""Trains a run's models again on every label, with all that validation chose the first time."""

import logging
from collections.abc import Callable
from dataclasses import replace

from fewhop.training.data.splits import EvalData, with_every_label
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.pipeline.recipes import Students
from fewhop.training.teachers.spectral import with_spectral_help

log = logging.getLogger(__name__)
_NO_SEARCH: dict[str, dict[str, float]] = {
    "genn": {"search_lambdas": False},
    "epic": {"search_seconds": 0},
}


def refitted(
    setup: TrainSetup,
    data: EvalData,
    teacher: Teacher,
    students: dict[str, Trained],
    teach: Callable[[TrainSetup], Teacher],
    distil: Students,
) -> dict[str, Trained]:
    """By name. A teacher that was brought stays as it is."""
    task, again = with_every_label(setup.task, data), {}

    def like(name: str, first: Trained) -> TrainSetup:
        log.info("Refitting %s", name)
        chosen = first.settings.model_copy(update=_NO_SEARCH.get(name))
        settings = setup.settings.model_copy(update={name: chosen})
        return replace(setup.within("refit"), task=task, settings=settings, first=first.fitted)

    if teacher.own and teacher.served:
        teacher = teach(like("teacher", teacher.served))
        assert teacher.served
        again["teacher"] = teacher.served
    teacher = replace(teacher, tutors=[]).remembering(task.view, task.distil)
    teacher = with_spectral_help(replace(setup, task=task), teacher)
    for name, student in students.items():
        again[name] = distil[name](like(name, student), teacher)
    return again
