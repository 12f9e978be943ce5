"""fewhop releases, promote and rollback"""

import json
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from fewhop.cli.options import Folder, Json, Store, Task
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import shown
from fewhop.core.releases.bundle import write_renumbered
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder

log = logging.getLogger(__name__)


def releases(folder: Folder, store: Store = None, task: Task = None, as_json: Json = False) -> None:
    """List the releases of a model folder, and of the store. By default, those of every task."""
    catalog = _catalog(folder, store, task)
    by_task = task is None and len(catalog.all.task_keys()) > 1
    if by_task:
        tasks = {name: _listing_or_error(catalog.for_task(name)) for name in catalog.all.tasks()}
    else:
        listing = _listing(catalog)
    if catalog.store and catalog.store.head() is None:
        log.warning("%s holds no graph. Check that the servers use it.", catalog.store.name)
    if as_json:
        print(json.dumps({"tasks": tasks} if by_task else listing, indent=1))
    elif by_task:
        for name, listing in tasks.items():
            print(f"{name}:", *_lines(listing, bool(catalog.store)), sep="\n  ")
    else:
        print(*_lines(listing, bool(catalog.store)), sep="\n")


def promote(
    folder: Folder,
    number: Annotated[int, Argument(metavar="N")],
    store: Store = None,
    task: Task = None,
    source: Annotated[
        Literal["folder", "store"] | None,
        Option("--from", help="Which is meant, where each has a release N of its own."),
    ] = None,
) -> None:
    """Make release N the current one, and end any hold. Running servers switch to it."""
    catalog = _catalog(folder, store, task)
    if source == "folder" and catalog.differs(number):
        copy = catalog.add(partial(write_renumbered, catalog.folder.release(number)))
        log.info("The folder's release %d is now also release %d.", number, copy)
        number = copy
    catalog.promote(number, by_hand=True, stored=source == "store")
    print(f"Release {number}{_of(task)} is current.")


def rollback(folder: Folder, store: Store = None, task: Task = None) -> None:
    """Go back to the release that was current before. It holds until you promote one."""
    number = _catalog(folder, store, task).rollback()
    print(f"Release {number}{_of(task)} is current, and is held until the next fewhop promote.")


def _catalog(folder: Path, url: str | None, task: str | None) -> Catalog:
    return Catalog.open(ModelFolder.at(folder), url, Scorer, task)


def _of(task: str | None) -> str:
    return "" if task is None else f" of the task {quoted(task)}"


def _listing(catalog: Catalog) -> dict[str, Any]:
    """Return one task's releases, and which of them is current, as --json prints them."""
    current = catalog.current()
    return {
        "current": current.release,
        "held": current.held,
        "previous": current.previous,
        "releases": [_described(catalog, number) for number in catalog.numbers()],
    }


def _listing_or_error(catalog: Catalog) -> dict[str, Any]:
    try:
        return _listing(catalog)
    except FewhopError as error:  # One damaged task must not hide the others.
        return {"error": str(error)}


def _lines(listing: dict[str, Any], has_store: bool) -> Iterator[str]:
    """Yield a line for each of a task's releases."""
    if "error" in listing:
        yield listing["error"]
    for row in listing.get("releases", ()):
        is_current = row["release"] == listing["current"]
        marks = {
            "current": is_current,
            "held": is_current and listing["held"],
            "only in the folder": has_store and not row["in_store"],
            "the folder has another by this number": row["differs"],
        }
        remarks = ", ".join(name for name, applies in marks.items() if applies)
        title = f"{row['release']} ({remarks})" if remarks else row["release"]
        yield f"{title}: {_scores(row)}"


def _described(catalog: Catalog, number: int) -> dict[str, Any]:
    row = {
        "release": number,
        "in_folder": number in catalog.folder.numbers(),
        "in_store": number in catalog.stored_numbers(),
        "differs": catalog.differs(number),
    }
    try:
        return row | {"report": catalog.fetch(number).report().model_dump(mode="json")}
    except FewhopError as error:  # the list is most needed when one of them is damaged
        return row | {"error": str(error)}


def _scores(row: dict[str, Any]) -> str:
    if not (report := row.get("report")):
        return str(row["error"])
    metric, models = report["metric"], report["models"].items()
    scores = ", ".join(f"{name} {shown(metric, model['valid'])}" for name, model in models)
    return f"validation {metric} of {scores}"
