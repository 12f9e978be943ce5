"""fewhop set-aside list, retry and discard"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fewhop.cli.live import live_replica
from fewhop.cli.options import Folder, Json, Store
from fewhop.core.errors import FewhopError
from fewhop.core.replica.replica import Replica
from fewhop.core.schema.times import format_time
from fewhop.follow.set_aside import chosen_rows, settle

app = Typer(no_args_is_help=True, help="Deal with the rows that fewhop follow could not write.")
Numbers = Annotated[
    list[int] | None, Argument(metavar="[NUMBER]...", help="Rows, by their numbers in the list.")
]


@app.command("list")
def list_(folder: Folder, store: Store = None, as_json: Json = False) -> None:
    """Show each row that is set aside, and why."""
    rows = chosen_rows(_replica(folder, store).view, ())
    if as_json:
        fields = {"number", "table", "cells", "is_removal", "reason"}
        listed = [
            row.model_dump(mode="json", include=fields)
            | {"source": source, "at": format_time(row.at)}
            for source, row in rows
        ]
        print(json.dumps({"rows": listed}, indent=1))
        return
    for _, row in rows:
        what = f"A {'removal from' if row.is_removal else 'row of'} {row.table}"
        print(f"{row.number}. {what}, at {format_time(row.at)}: {row.reason}")
        print(f"   {json.dumps(row.cells)}")
    print(f"Set aside: {len(rows):,}")


@app.command()
def retry(
    folder: Folder,
    numbers: Numbers = None,
    store: Store = None,
    extend: Annotated[
        bool, Option("--extend", help="Add the classes that the graph lacks.")
    ] = False,
) -> None:
    """Send rows again, by default all, each as of its own time. One that is refused stays."""
    replica = _replica(folder, store)
    rows = chosen_rows(replica.view, numbers or ())
    settle(replica, rows, retry=True, extend=extend)
    left = {row.number for _, row in chosen_rows(replica.view, ())}
    written = sum(row.number not in left for _, row in rows)
    print(f"Written: {written:,}. Still set aside: {len(left):,}.")


@app.command()
def discard(
    folder: Folder,
    numbers: Numbers = None,
    store: Store = None,
    everything: Annotated[bool, Option("--all", help="Discard every row.")] = False,
) -> None:
    """Drop rows for good."""
    if bool(numbers) == everything:
        raise FewhopError("Name the rows by their numbers, or else add --all.")
    replica = _replica(folder, store)
    rows = chosen_rows(replica.view, numbers or ())
    settle(replica, rows, retry=False)
    print(f"Discarded: {len(rows):,}. Still set aside: {len(chosen_rows(replica.view, ())):,}.")


def _replica(folder: Path, url: str | None) -> Replica:
    replica = live_replica(folder, url)
    if replica.view.schema.plain:
        raise FewhopError(f"{folder} holds a plain graph, which follows no source.")
    return replica
