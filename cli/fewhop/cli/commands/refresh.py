"""fewhop refresh"""

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic_core import to_json
from typer import Exit, Option

from fewhop.cli.commands.train import table
from fewhop.cli.options import Folder, Json, Store
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.inference.tasks import scale_of, shown
from fewhop.core.inference.tasks.base import Scale
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.training.settings import from_options, merged, read_config

if TYPE_CHECKING:
    from fewhop.training.pipeline.refresh import Refreshed

log = logging.getLogger(__name__)
_ERROR_STATUS = 2
_STATUSES = {
    "promoted": 0,
    "no_worse": 0,
    "unchanged": 0,
    "worse": 3,
    "held": 3,
    "leak": 3,
    "inconclusive": 4,
}


def refresh(
    folder: Folder,
    task: Annotated[str | None, Option(metavar="NAME", help="By default, each in turn.")] = None,
    store: Store = None,
    promote: Annotated[
        bool, Option(help="With --no-promote, the release is only written and judged.")
    ] = True,
    margin: Annotated[
        float, Option(min=0, max=1, help="How much worse the new release may be, as a fraction.")
    ] = 0.01,
    allow: Annotated[
        list[str] | None,
        Option(metavar="TABLE.COLUMN", help="It looks like a leak, and is none. Repeatable."),
    ] = None,
    students: Annotated[
        str | None, Option(metavar="NAME,...", help="By default, those of the current release.")
    ] = None,
    epochs: Annotated[int | None, Option(help="For the teacher and the students alike.")] = None,
    tune_seconds: Annotated[float | None, Option(help="0 turns tuning off.")] = None,
    seed: Annotated[int | None, Option(help="By default, that of the current release.")] = None,
    device: Annotated[str | None, Option(help="cpu (the default), cuda, cuda:N or auto.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="More settings.")] = None,
    as_json: Json = False,
) -> None:
    """Train on the live graph, and promote the release if it is no worse than the current one.

    A task that has a query derives its labels from that graph.

    Settings that are not given here are those that the current release was given. The exit status
    is 0 if it passed, 3 if it is worse, the graph has a leak or the current release is held, and 4
    if there are too few labels to tell. Among several tasks, it is the lowest that is not 0.
    """
    from fewhop.training.pipeline import refresh as refreshing

    given = from_options(
        {
            "students": students,
            "epochs": epochs,
            "tune_seconds": tune_seconds,
            "seed": seed,
            "device": device,
        }
    )
    overrides = merged(read_config(config) if config else {}, given)
    place = ModelFolder.at(folder)
    run = partial(
        refreshing.refresh,
        place,
        store,
        overrides,
        margin=margin,
        promote=promote,
        allow=allow or (),
    )
    with closing(Catalog.open(place, store)) as catalog:
        names = [] if task else catalog.all.tasks()
    if len(names) < 2:
        result = run(task=task)
        print(to_json(result, indent=1).decode() if as_json else "\n".join(_lines(result)))
        raise Exit(_STATUSES[result.outcome])
    results: dict[str, object] = {}
    statuses = set()
    for name in names:
        try:
            results[name] = result = run(task=name)
        except FewhopError as error:  # One task's trouble must not leave the others stale.
            log.error("The task %s was not refreshed. %s", quoted(name), error)
            results[name] = {"error": str(error)}
            statuses.add(_ERROR_STATUS)
            continue
        statuses.add(_STATUSES[result.outcome])
        if not as_json:
            print(f"Task {name}", *_lines(result), "", sep="\n", flush=True)
    if as_json:
        print(to_json({"tasks": results}, indent=1).decode())
    raise Exit(min(statuses - {0}, default=0))


def _lines(result: "Refreshed") -> Iterator[str]:
    judgement, report = result.judgement, result.report
    if report:
        yield table(report)
    if report and judgement.bounds:
        new, current = (shown(report.metric, each) for each in (judgement.new, judgement.current))
        low, high = judgement.bounds
        gain = f"{100 * low:+.1f} and {100 * high:+.1f} points"
        if scale_of(report.metric) is not Scale.SHARE:
            gain = f"{shown(report.metric, low)} and {shown(report.metric, high)}"
        yield (
            f"On the holdout of {result.holdout:,} labels ({result.written:,} written), "
            f"release {report.release} has {report.metric} {new}, and "
            f"release {result.current_release} has {current}. "
            f"The gain lies between {gain}."
        )
    yield ("Inconclusive. " if result.outcome == "inconclusive" else "") + judgement.reason
    if report:
        fate = "is now current" if result.outcome == "promoted" else "is kept, and was not promoted"
        yield f"Release {report.release} {fate}."
