"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fewhop.core.errors import FewhopError
from fewhop.core.schema.times import now, parse_time

Folder = Annotated[Path, Argument(metavar="FOLDER", help="A model folder.")]
Store = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="FEWHOP_STORE",
        help="redis[s]://, redis[s]+sentinel://, redis[s]+cluster:// or sqlite:///PATH. "
        "By default, the store that the model folder remembers, or else SQLite in the folder.",
    ),
]
Task = Annotated[
    str | None, Option(metavar="NAME", help="Which task. It may be left out where there is one.")
]
At = Annotated[
    str | None,
    Option(metavar="TIME", help="For linked tables: use what was known then. By default, now."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Raw = Annotated[
    bool, Option("--raw", help="Put no ' before text that a spreadsheet would run as a formula.")
]
Host = Annotated[str, Option(envvar="FEWHOP_HOST", help="The address to listen on.")]
Port = Annotated[int, Option(envvar="FEWHOP_PORT", min=0, max=65535, help="0 takes a free one.")]
LogFormat = Annotated[
    Literal["text", "json"],
    Option(envvar="FEWHOP_LOG_FORMAT", help="json writes one object to a line."),
]


def time_of(at: str | None) -> int:
    """Return the time that --at gives, or else now."""
    try:
        return now() if at is None or at == "now" else parse_time(at.strip())
    except ValueError as error:
        raise FewhopError(f"--at {error}.") from error
