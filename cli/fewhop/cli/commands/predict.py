"""fewhop predict"""

import re
from itertools import chain
from typing import Annotated

from typer import Argument, Option

from fewhop.cli.options import Folder, Store
from fewhop.core import Predictor, ValuePrediction
from fewhop.core.inference.scorer import DEFAULT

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
    """Print id,label,confidence as CSV, or for numbers id,value,low,high, at one graph version."""

    def cell(text: str) -> str:
        text = f"'{text}" if not raw and _FORMULA.match(text) else text
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text

    with Predictor.open(folder, store=store, models=[model or DEFAULT]) as predictor:
        replies = predictor._stream(ids or [])
        numbers = predictor._scorer.manifest.regression
        print("id,value,low,high" if numbers else "id,label,confidence")
        for each in chain.from_iterable(reply.predictions for reply in replies):
            if isinstance(each, ValuePrediction):
                print(cell(each.id or ""), each.value, *each.interval, sep=",")
            else:
                print(f"{cell(each.id or '')},{cell(';'.join(each.labels))},{each.confidence:.7g}")
