"""fewhop init"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewhop.core.errors import FewhopError, flag, listed

log = logging.getLogger(__name__)


def init(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="A file for each table, and for the labels, or a folder."),
    ],
    out: Annotated[Path, Option(metavar="FILE.toml", help="A new file.")] = Path("graph.toml"),
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="What to predict, if its name does not tell.")
    ] = None,
) -> None:
    """Draft the graph.toml of linked tables. Ids, times and links are guessed, and marked so."""
    if out.exists() or not out.parent.is_dir():
        raise FewhopError(f"{out} exists, or its folder does not. Name a new file with --out.")
    from fewhop.training.data.dataset.draft.drafting import draft_graph
    from fewhop.training.data.sources.reading import counted

    draft = draft_graph(files, out.parent, label)
    out.write_text(draft.text, "utf-8")
    for warning in draft.warnings:
        log.warning(warning)
    tasks = "no task. Add one, or name the column to predict with --label"
    if draft.tasks:
        tasks = f"the task{'s' * (len(draft.tasks) > 1)} {listed(draft.tasks)}"
    sizes = f"{counted(draft.tables, 'table')}, {counted(draft.links, 'link')}"
    print(f"Wrote {out}, with {sizes} and {tasks}.")
    print(
        f"Check each line that says guess, and then run: fewhop inspect {flag('graph', str(out))}"
    )
