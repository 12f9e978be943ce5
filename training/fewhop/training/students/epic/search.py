"""Chooses EPIC's open settings on validation nodes, one at a time, for as long as time allows."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fewhop.core.files import staged
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import clock
from fewhop.training.engine.tuning import MARGIN
from fewhop.training.settings import EpicSettings

log = logging.getLogger(__name__)
_CHOICES: dict[str, list[Any]] = {  # the first of each is where the search starts
    "last_layers": [2, 1, 3],
    "scores_weight": [4.0, 1.0],
    "embedding_weight": [1.0, 0.0, 4.0],
    "hidden": [128, 256],
    "student_first": [False, True],
}


class ResolvedEpic(EpicSettings):
    """The settings of one fit of EPIC on a plain graph."""

    layers: int
    last_layers: int
    scores_weight: float
    embedding_weight: float
    hidden: int
    student_first: bool
    max_layers: int
    search_seconds: float
    batch_size: int
    epochs: int


def search(
    given: EpicSettings, trial: Callable[[ResolvedEpic], float], record: Path
) -> ResolvedEpic:
    """Return the best settings that `trial` has scored, of those that `given` leaves open.

    Depth comes first, and may take half of the time. Any time at all buys one comparison. The file
    `record` lets a run resume the search.
    """
    saved = distributed.broadcast(lambda: record.exists() and record.read_text())
    state = json.loads(saved) if saved else {"scores": {}, "seconds": []}
    scores, seconds = state["scores"], state["seconds"]
    most = given.max_layers or 1
    depths = [depth for depth in (2, 3, 1) if depth <= most] + list(range(4, most + 1))
    choices = {"layers": depths, **_CHOICES}
    start = EpicSettings.model_validate({name: values[0] for name, values in choices.items()})
    best = ResolvedEpic.of(given, start)
    tried: dict[str, float] = {}
    cut_short: dict[str, None] = {}

    def score(settings: ResolvedEpic, share: float) -> float | None:
        """Return None if a trial would overrun this share of the time."""
        key = settings.model_dump_json()
        if key not in tried:
            spent = seconds[: len(tried)]
            allowed = share * settings.search_seconds
            if not allowed or (len(spent) >= 2 and sum(spent) + spent[-1] >= allowed):
                return None
            if key not in scores:
                began = clock()
                scores[key] = trial(settings)
                seconds.append(clock() - began)
                if distributed.rank() == 0:
                    with staged(record) as draft:
                        draft.write_text(json.dumps(state))
            tried[key] = scores[key]
        return tried[key]

    for name, values in choices.items():
        for value in values[1:] if getattr(given, name) is None else ():
            depth = best.layers
            if (name == "layers" and value > depth + 2) or (
                name == "last_layers" and max(value, 2) > depth
            ):
                continue
            other, share = best.model_copy(update={name: value}), 0.5 if name == "layers" else 1
            held, challenge = score(best, share), score(other, share)
            if held is None or challenge is None:
                cut_short[name] = None
            elif challenge > held + MARGIN:
                best = other
    if tried:
        log.info("epic: tried %d settings in %.0f seconds", len(tried), sum(seconds))
    if cut_short and given.search_seconds:
        log.info("epic: more search_seconds would try more values of %s", ", ".join(cut_short))
    return best.model_copy(update={"last_layers": min(best.last_layers, best.layers)})
