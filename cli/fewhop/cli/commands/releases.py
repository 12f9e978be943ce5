"""fewhop releases, promote and rollback"""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from fewhop.cli.options import Folder, Json, Store
from fewhop.core.errors import FewhopError
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import shown
from fewhop.core.releases.bundle import write_renumbered
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder

log = logging.getLogger(__name__)


def releases(folder: Folder, store: Store = None, as_json: Json = False) -> None:
    """List the releases of a model folder, and of the store."""
    catalog = _catalog(folder, store)
    current = catalog.current()
    if catalog.store and catalog.store.head() is None:
        log.warning("%s holds no graph. Check that the servers use it.", catalog.store.name)
    rows = [_described(catalog, number) for number in catalog.numbers()]
    if as_json:
        state = {"current": current.release, "held": current.held, "previous": current.previous}
        print(json.dumps(state | {"releases": rows}, indent=1))
        return
    for row in rows:
        marks = {
            "current": row["release"] == current.release,
            "held": row["release"] == current.release and current.held,
            "only in the folder": catalog.store and not row["in_store"],
            "the folder has another by this number": row["differs"],
        }
        remarks = ", ".join(name for name, applies in marks.items() if applies)
        title = f"{row['release']} ({remarks})" if remarks else row["release"]
        print(f"{title}: {_scores(row)}")


def promote(
    folder: Folder,
    number: Annotated[int, Argument(metavar="N")],
    store: Store = None,
    source: Annotated[
        Literal["folder", "store"] | None,
        Option("--from", help="Which is meant, where each has a release N of its own."),
    ] = None,
) -> None:
    """Make release N the current one, and end any hold. Running servers switch to it."""
    catalog = _catalog(folder, store)
    if source == "folder" and catalog.differs(number):
        copy = catalog.add(partial(write_renumbered, catalog.folder.release(number)))
        log.info("The folder's release %d is now also release %d.", number, copy)
        number = copy
    catalog.promote(number, by_hand=True, stored=source == "store")
    print(f"Release {number} is current.")


def rollback(folder: Folder, store: Store = None) -> None:
    """Go back to the release that was current before. It holds until you promote one."""
    number = _catalog(folder, store).rollback()
    print(f"Release {number} is current, and is held until the next fewhop promote.")


def _catalog(folder: Path, url: str | None) -> Catalog:
    return Catalog.open(ModelFolder.at(folder), url, Scorer)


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
