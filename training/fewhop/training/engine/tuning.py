"""Searches a model's settings with Optuna, on validation nodes, within a time."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from fewhop.core.errors import FewhopError
from fewhop.training.engine.loop import OutOfTime, clock
from fewhop.training.engine.types import Trained, TrainSetup
from fewhop.training.settings import Section

log = logging.getLogger(__name__)
Result = TypeVar("Result")
MARGIN = 0.002
"""A smaller gain is noise, and does not displace the usual or the cheaper choice."""
_RATES, _DECAYS = [0.001, 0.002, 0.005, 0.01, 0.02], [0.005, 0.05, 0.3]
SPACES: dict[str, dict[str, list[Any]]] = {
    "teacher": {
        "layers": [2, 3, 4, 5],
        "hidden": [64, 128, 256],
        "dropout": [0.1, 0.3, 0.5, 0.7],
        "learning_rate": _RATES,
        "weight_decay": [0.0, 5e-4, 5e-3],
    },
    "genn": {
        "hidden": [128, 256, 512],
        "buckets": [256, 512, 1024],
        "dropout": [0.0, 0.1, 0.3, 0.5],
        "embedding_dropout": [0.0, 0.2, 0.4],
        "learning_rate": _RATES,
        "weight_decay": _DECAYS,
    },
    "epic": {"nodes": [16, 32, 64], "dropout": [0.0, 0.1, 0.3], "learning_rate": _RATES},
    "history": {"hidden": [32, 64, 128], "dropout": [0.0, 0.2, 0.4], "learning_rate": _RATES},
    "features": {"hidden": [64, 128, 256], "dropout": [0.0, 0.1, 0.3], "learning_rate": _RATES},
    "context": {
        "hidden": [128, 256, 512],
        "epsilon": [1e-3, 3e-4, 1e-4],
        "buckets": [0, 256, 512],
        "reach": [16, 32, 64],
        "dropout": [0.0, 0.1, 0.3, 0.5],
        "input_dropout": [0.0, 0.15, 0.3, 0.5],
        "label_dropout": [0.05, 0.15, 0.3],
        "learning_rate": _RATES,
        "weight_decay": _DECAYS,
    },
}


def tuned(
    name: str,
    setup: TrainSetup,
    train: Callable[[TrainSetup], Result],
    model: Callable[[Result], Trained | None],
    seconds: float,
) -> Result:
    """Train with the given settings, and then try others for `seconds`. What the user set stays."""
    best, given = train(setup), getattr(setup.settings, name)
    space = {k: v for k, v in SPACES[name].items() if k not in given.model_fields_set}
    if name == "teacher" and given.kind in ("revgnn", "appnp"):
        space.pop("layers", None)  # depth is why they were chosen
    first = model(best)
    if not seconds or not space or not first:
        return best
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=setup.settings.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    deadline, start = clock() + seconds, first.fitted.valid_score
    bar, won, valid_scores = start + MARGIN, {}, dict[str, float]()
    while clock() < deadline and len(study.trials) < 1_000:
        trial = study.ask()
        values = {k: trial.suggest_categorical(k, choices) for k, choices in space.items()}
        if (key := repr(values)) not in valid_scores:
            try:
                result = train(varied(setup, name, first.settings, values, deadline))
            except OutOfTime:
                break
            except FewhopError:  # it diverged
                valid_scores[key] = 0.0
            else:
                found = model(result)
                valid_scores[key] = found.fitted.valid_score if found else 0.0
                if valid_scores[key] > bar:
                    best, bar, won = result, valid_scores[key], values
        study.tell(trial, valid_scores[key])
    outcome = f"{won} raises {start:.1%} to {bar:.1%}" if won else "none beats the defaults"
    log.info("%s: of %d more settings, %s", name, len(valid_scores), outcome)
    return best


def varied(
    setup: TrainSetup, name: str, section: Section, values: dict[str, Any], deadline: float
) -> TrainSetup:
    """Return a setup with other `values` in one section, and checkpoints of its own."""
    settings = setup.settings.model_copy(update={name: section.model_copy(update=values)})
    return replace(setup.within(f"{name}{values}"), settings=settings, deadline=deadline)
