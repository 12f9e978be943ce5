"""fewhop erase"""

import json
import logging
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fewhop.cli.options import Folder, Json, Store
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import no_store_reached
from fewhop.core.schema.columns import as_text

if TYPE_CHECKING:
    from fewhop.core.erasure.run import Job, Outcome

log = logging.getLogger(__name__)


def erase(
    folder: Folder,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The nodes to erase.")],
    store: Store = None,
    decisions: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            envvar="FEWHOP_DECISION_LOG",
            help="A decision log to erase from, beside those that the model folder remembers.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Among linked tables, whose ids they are. By default, the task's."
        ),
    ] = None,
    lift: Annotated[
        bool, Option("--lift", help="Take writes to these ids again. Nothing comes back.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Remove nodes for good from everything within reach, and list what is not.

    Servers may be running. Later writes to the ids are refused. If it is interrupted, run it again.
    """
    from fewhop.core.erasure.run import Job

    for each in ids:
        try:
            as_text(each)
        except ValueError as error:
            raise FewhopError(
                f"The id {quoted(each)} is not one that a node can have: {error}."
            ) from error
    place = ModelFolder.at(folder)
    with closing(Job(place, store, ids, table, decisions)) as job:
        if not job.reaches_a_store:
            say = log.warning if as_json else print
            say(no_store_reached(place))
        if lift:
            _lift(job, ids, as_json)
        else:
            _erase(job, as_json)


def _lift(job: "Job", ids: list[str], as_json: bool) -> None:
    lifted = job.lift()
    if others := [quoted(each) for each in ids if each not in lifted]:
        log.warning("Not erased, so there was nothing to lift: %s.", listed(others))
    if as_json:
        print(json.dumps({"lifted": lifted}))
    else:
        print(f"Lifted {_count(len(lifted), 'erasure')}.")


def _erase(job: "Job", as_json: bool) -> None:
    outcome = job.erase()
    if outcome.unknown:
        log.warning(
            "The graph has no %s. Check the spelling. Writes are refused anyway, until --lift.",
            listed(map(quoted, outcome.unknown)),
        )
    print(json.dumps(asdict(outcome), indent=1) if as_json else "\n".join(_described(outcome)))


def _described(outcome: "Outcome") -> list[str]:
    lines = [f"{_count(len(outcome.erased), 'id')} erased from:"]
    lines += [f"  {place}" for place in outcome.places]
    if outcome.erased_before:
        lines.append(f"An earlier erasure keeps {_count(len(outcome.erased_before), 'id')} out.")
    if outcome.decisions is not None:
        lines.append(f"The decision log lost {_count(outcome.decisions, 'prediction')}.")
    for task, numbers in outcome.rewritten_by_task.items():
        releases = f"release {listed(map(str, numbers))} of the task {quoted(task)}"
        lines.append(f"Rewritten, with the same scores: {releases}.")
    lines += "", "What remains:"
    for remnant in outcome.remains:
        lines += f"- {remnant.place}", f"  {remnant.remedy}"
    return lines


def _count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
