"""fewhop predict"""

import re
from itertools import islice
from typing import Annotated

from typer import Argument, Option

from fewhop.cli.options import Folder, Store
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.messages import PredictRequest, parsed
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.startup import open_for_reading
from fewhop.core.scorer import Scorer

_RUN = 4096
_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+\Z)[-+=@\t\r]")
# More than the csv module quotes: a spreadsheet may also end a cell at a ; a tab or a lone CR.
_QUOTED = re.compile(r'[",;\t\r\n]')


def predict(
    folder: Folder,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="By default, every node.")
    ] = None,
    model: Annotated[str | None, Option(help="By default, the release's default student.")] = None,
    store: Store = None,
    raw: Annotated[
        bool,
        Option("--raw", help="Put no ' before text that a spreadsheet would run as a formula."),
    ] = False,
) -> None:
    """Print id,label,confidence as CSV, at one graph version."""
    place = ModelFolder.at(folder)
    release = Catalog.open(place, store).current_release()
    scorer = Scorer(release, [model or release.manifest.default_model])
    view = open_for_reading(place, store).view
    for node_id in parsed(PredictRequest, {"nodes": ids or []}).nodes:
        if view.row(str(node_id)) is None:
            raise FewhopError(
                f"The graph has no node {quoted(node_id)}. Check the id, and --store."
            )

    def cell(text: str) -> str:
        text = f"'{text}" if not raw and _FORMULA.match(text) else text
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text

    print("id,label,confidence")
    remaining = iter(ids or view.ids())
    while run := list(islice(remaining, _RUN)):
        reply = scorer.predict(view, parsed(PredictRequest, {"nodes": run, "top_k": 1}))
        for node_id, answer in zip(run, reply.predictions, strict=True):
            print(f"{cell(node_id)},{cell(';'.join(answer.labels))},{answer.confidence:.7g}")
