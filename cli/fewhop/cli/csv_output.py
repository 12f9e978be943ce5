"""Writes columns as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import TextIO

from fewhop.core.inference.bulk import Columns

_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+\Z)[-+=@\t\r]")
# More than the csv module quotes: a spreadsheet may also end a cell at a ; a tab or a lone CR.
_QUOTED = re.compile(r'[",;\t\r\n]')


def write_csv(parts: Iterable[Columns], file: TextIO, raw: bool) -> None:
    """Unless `raw`, text that would be run as a formula gets a ' before it."""

    def cell(text: str) -> str:
        text = f"'{text}" if not raw and _FORMULA.match(text) else text
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text

    for number, part in enumerate(parts):
        flat: Columns = {}
        for name, values in part.items():
            wide = values.ndim == 2
            flat |= {f"{name}_{at}": v for at, v in enumerate(values.T)} if wide else {name: values}
        if number == 0:
            file.write(",".join(map(cell, flat)) + "\n")
        line = ",".join("%.7g" if each.dtype == "f4" else "%s" for each in flat.values()) + "\n"
        cells = (map(cell, each) if each.dtype == "O" else each.tolist() for each in flat.values())
        file.writelines(map(line.__mod__, zip(*cells, strict=True)))
