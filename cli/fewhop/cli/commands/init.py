"""fewhop init"""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewhop.core.errors import FewhopError, flag, listed

log = logging.getLogger(__name__)


def init(
    sources: Annotated[
        list[str],
        Argument(
            metavar="URL_OR_FILE...",
            help="A file for each table and for the labels, or a folder. Or one database: a "
            "PostgreSQL URL, a SQLite or DuckDB file, or '$NAME' for a variable that holds one.",
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE.toml", help="A new file.")] = Path("graph.toml"),
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="What to predict, if its name does not tell.")
    ] = None,
    table: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A table or a view to take from the database. Repeat it for each. By default, "
            "all its tables.",
        ),
    ] = None,
) -> None:
    """Draft the graph.toml of linked tables. A guess is marked, and what is in doubt is "?"."""
    if out.exists() or not out.parent.is_dir():
        raise FewhopError(f"{out} exists, or its folder does not. Name a new file with --out.")
    from fewhop.training.data.dataset.draft.drafting import draft_graph
    from fewhop.training.data.sources.reading import counted

    draft = draft_graph(sources, out.parent, label, table or ())
    out.write_text(draft.text, "utf-8")
    for warning in draft.warnings:
        log.warning(warning)
    tasks = "no task. Add one as its last lines show, or name a column to predict with --label"
    if draft.tasks:
        tasks = f"the task{'s' * (len(draft.tasks) > 1)} {listed(draft.tasks)}"
    sizes = f"{counted(draft.tables, 'table')}, {counted(draft.links, 'link')}"
    print(f"Wrote {out}, with {sizes} and {tasks}.")
    if draft.questions:
        print(f'It cannot be read until you replace "?" in {counted(len(draft.questions), "key")}:')
        for name, question in draft.questions.items():
            print(f"  {name}: {question}.")
    print(
        f"Check each line that says guess, and then run: fewhop inspect {flag('graph', str(out))}"
    )
