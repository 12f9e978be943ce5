"""Says where a database is. This is the one place that looks at a URL, which may hold a password.

No message here repeats a text that might be a URL, since a mistyped one has its password in an
unknown place.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias
from urllib.parse import unquote

from fewhop.core.errors import FewhopError, option

Engine: TypeAlias = Literal["PostgreSQL", "SQLite", "DuckDB"]

EXAMPLE_URL = "postgresql://USER@HOST:5432/DATABASE"
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}", re.ASCII)
# A `Path` makes one slash of the two. SQLAlchemy's scheme names its driver after a plus.
_SCHEME = re.compile(r"\s*(?:jdbc:)?([a-z]\w+)(?:\+\w+)?://?", re.IGNORECASE)
_PASSWORD = re.compile(r"(?:password|pwd)\s*=|:[^/]*@", re.IGNORECASE | re.DOTALL)
_HOSTS = re.compile(r"(?:(?:\[[^\]]*\]|[^:,\[\]]*)(?::\d*)?(?:,|$))+")
_SECRET_PARAMETER = re.compile(r"password|pwd|secret|scram_\w+_key", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    """Where a database is. Only `address` may hold a password."""

    engine: Engine
    address: str = field(repr=False)
    """A URL for libpq, or the path of a file."""
    public: str
    """The same without any password, for messages and for drafts."""
    variable: str | None = None
    """The environment variable that held it."""

    def __str__(self) -> str:
        return self.public


def locate(given: str | os.PathLike[str], folder: Path = Path()) -> Location:
    """Find the database that a URL, a path relative to `folder` or `$NAME` stands for."""
    text, variable = os.fspath(given).strip(), None
    if match := _VARIABLE.fullmatch(text):
        variable = match[1] or match[2]
        # A path in the environment is relative to the working folder, as a shell's would be.
        text, folder = os.environ.get(variable, "").strip(), Path()
        if not text:
            raise FewhopError(
                f"The environment variable {variable} is not set. Set it to a URL such as "
                f"{EXAMPLE_URL}, or to the path of a SQLite or DuckDB file."
            )
    scheme = _SCHEME.match(text)
    if scheme and scheme[1].lower() in ("postgresql", "postgres") and scheme[0].endswith("//"):
        rest = text[scheme.end() :]
        return Location("PostgreSQL", f"postgresql://{rest}", _public_url(rest), variable)
    if looks_like_url(text, folder):
        raise FewhopError(
            f"This is neither a PostgreSQL URL nor a file. Write {EXAMPLE_URL}, or the path of a "
            "SQLite or DuckDB file. Export the tables of another kind of database as Parquet."
        )
    path = folder / Path(text).expanduser()
    if not _is_file(path):
        shown = f"at the path in {variable}" if variable else path
        raise FewhopError(
            f"There is no file {shown}. Name a SQLite or DuckDB file, or a URL such as "
            f"{EXAMPLE_URL}."
        )
    if not (engine := _engine_of_file(path)):
        raise FewhopError(f"{path} is no SQLite or DuckDB database, or one with no tables yet.")
    return Location(engine, str(path), str(path), variable)


def looks_like_url(text: str, folder: Path = Path()) -> bool:
    """Say whether a text is a URL or a connection string, and so must not be shown."""
    return bool(_SCHEME.match(text) or _PASSWORD.search(text)) and not _is_file(folder / text)


def is_database(given: str | os.PathLike[str]) -> bool:
    """Say whether an argument is meant for `locate`, and is no file of rows."""
    text = os.fspath(given)
    return bool(_VARIABLE.fullmatch(text) or looks_like_url(text) or _engine_of_file(Path(text)))


def refuse_database(given: str | os.PathLike[str], folder: Path = Path()) -> None:
    """Refuse a URL or a database's file that was given in place of a file of rows."""
    remedy = (
        'at the top of a graph.toml and from = "TABLE" under each table, and read that with '
        f"{option('graph')}. To draft one, run: fewhop init"
    )
    if looks_like_url(os.fspath(given), folder):
        raise FewhopError(
            "A URL stands where a file is expected. Download a file first. For a PostgreSQL "
            f'database, write database = "URL" {remedy} URL'
        )
    path = folder / Path(given).expanduser()
    if engine := _engine_of_file(path):
        raise FewhopError(
            f'{path} is a {engine} database. Write database = "{given}" {remedy} {path}'
        )


def _is_file(path: Path) -> bool:
    """Do as `Path.is_file` does, but never raise an error, which would quote the path."""
    return os.path.isfile(path)  # noqa: PTH113


def _engine_of_file(path: Path) -> Engine | None:
    """Tell a database's file by its first bytes. A pipe is not opened, which would drain it."""
    path = path.expanduser()
    if not _is_file(path):
        return None
    with path.open("rb") as file:
        start = file.read(20)
    if start.startswith(b"SQLite format 3\0"):
        return "SQLite"
    return "DuckDB" if start[8:12] == b"DUCK" and b"\0" in start[12:] else None


def _public_url(rest: str) -> str:
    """Return a PostgreSQL URL without its passwords, given what follows its scheme.

    A URL in which a part of the password might pass for a host, a port or a database is refused.
    libpq would send that part to a name server, and quote it in its errors.
    """
    credentials, at_sign, place = rest.rpartition("@")
    user = credentials.partition(":")[0]
    place, _, query = place.partition("?")
    hosts = place.partition("/")[0]
    is_misplaced = "@" in credentials or "/" in credentials or "?" in user or "=" in user + place
    if is_misplaced or not _HOSTS.fullmatch(hosts):
        raise malformed_url()
    parameters = [each for each in query.split("&") if each]
    if any(each.count("=") != 1 for each in parameters):
        raise malformed_url()
    public = [
        each for each in parameters if not _SECRET_PARAMETER.search(unquote(each.split("=")[0]))
    ]
    return f"postgresql://{user}{at_sign}{place}{'?' if public else ''}{'&'.join(public)}"


def malformed_url() -> FewhopError:
    """Return the error for a PostgreSQL URL that cannot be read, which shows no part of it."""
    return FewhopError(
        f"The URL cannot be read. Write it as {EXAMPLE_URL}?sslmode=require, with libpq's "
        "parameters. In a name or a password, write @ as %40, / as %2F, % as %25, & as %26, = as "
        "%3D and a space as %20. Or leave the password out, and put it in PGPASSWORD."
    )
