"""Trains a run's models again on every label, with all that validation chose the first time."""

import logging
from dataclasses import replace

from fewhop.training.data.splits import EvalData
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.pipeline.recipes import Recipe
from fewhop.training.students.mlp import Plain

log = logging.getLogger(__name__)
_NO_SEARCH: dict[str, dict[str, float]] = {
    "genn": {"search_lambdas": False},
    "epic": {"search_seconds": 0},
}


def refitted(
    setup: TrainSetup,
    eval_data: EvalData,
    recipe: Recipe,
    teacher: Teacher,
    students: dict[str, Trained],
    baseline: Plain | None,
) -> dict[str, Trained]:
    """Return the models by name, trained again. A teacher that was brought stays as it is."""
    data = recipe.with_every_label(setup, eval_data)

    def setup_like(name: str, first: Trained) -> TrainSetup:
        log.info("Refitting %s", name)
        chosen = first.settings.model_copy(update=_NO_SEARCH.get(name))
        settings = setup.settings.model_copy(update={name: chosen})
        return replace(setup.within("refit"), data=data, settings=settings, first=first.fitted)

    models, weights = {}, teacher.weights
    if teacher.own and teacher.served:
        teacher = recipe.train_teacher(setup_like("teacher", teacher.served))
        assert teacher.served
        models["teacher"] = teacher.served
    teacher = replace(teacher, tutors=[], weights=weights)
    teacher = teacher.remembering(data.view, data.distil_examples)
    teacher = recipe.assisted(replace(setup, data=data), teacher, baseline)
    for name, student in students.items():
        models[name] = recipe.all_students[name](setup_like(name, student), teacher)
    return models
