"""graph.toml: the tables, the links between them, and the tasks."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fewhop.core.errors import FewhopError, explained, listed, quoted
from fewhop.core.schema.change import Text
from fewhop.core.schema.times import parse_duration
from fewhop.training.data.tables.files import is_path
from fewhop.training.data.tables.reading import Names, Options, known_encoding, parsed_options
from fewhop.training.data.task import Kind, Metric

MAX_TABLES, MAX_LINKS = 64, 16
Duration = Annotated[int, BeforeValidator(parse_duration)]
Graph: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
_EXAMPLES = {
    "tables": '[tables.accounts], and under it file = "accounts.csv"',
    "tasks": '[tasks.fraud], and under it table = "accounts" and label = "fraud"',
    "links": 'links = { account_id = "accounts" }, with each column and the table that it names',
    "keep": 'keep = "400d"',
    "table": 'table = "accounts", which is the table whose rows are labelled',
    "precision": "precision = 0.9",
    **{name: f'{name} = "COLUMN"' for name in ("id", "time", "label", "known", "split")},
    **{name: f'{name} = ["COLUMN", ...]' for name in ("ignore", "categories", "text")},
}


class Source(BaseModel):
    """What tables and tasks share. The last keys are those of the flags with their names."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file: Any = None
    id: str | None = None
    time: str | None = None
    keep: Annotated[Duration, Field(gt=0)] | None = None
    ignore: Names = ()
    missing: Names | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None

    @property
    def options(self) -> Options:
        return parsed_options({k: v for k, v in self if k in Options.model_fields})


class TableSpec(Source):
    links: Annotated[dict[str, str], Field(max_length=MAX_LINKS)] = {}
    categories: Names = ()
    text: Names = ()


class TaskFile(Source):
    table: str
    label: str
    known: str | None = None
    known_after: Duration | None = None
    split: str | None = None
    kind: Kind | None = None
    metric: Metric | None = None
    positive_class: Text | None = None
    precision: Annotated[float, Field(gt=0, le=1)] | None = None
    label_separator: str | None = None


class GraphSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: Annotated[dict[Text, TableSpec], Field(min_length=1, max_length=MAX_TABLES)]
    tasks: dict[Text, TaskFile] = {}

    def task(self, name: str | None) -> str:
        if not self.tasks:
            raise FewhopError("tasks: there is none. Add [tasks.NAME], with a table and a label.")
        if name in self.tasks or (name is None and len(self.tasks) == 1):
            return name or next(iter(self.tasks))
        problem = f"there is no task {quoted(name)}" if name else "there are several"
        raise FewhopError(f"tasks: {problem}. Name one with --task: {listed(self.tasks)}.")


@contextmanager
def naming(graph: Graph) -> Iterator[None]:
    """Puts the file's name before the key that a message names."""
    try:
        yield
    except FewhopError as error:
        if isinstance(graph, Mapping):
            raise
        raise FewhopError(f"{graph}: {error}", error.code) from error


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml_value(name)


def toml_value(value: object) -> str:
    """Of a text, a number or a list of those."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def read_spec(source: Graph) -> GraphSpec:
    """With each file's path made relative to the caller. Raises FewhopError."""
    folder, given = Path(), source
    if not isinstance(source, Mapping):
        folder = (path := Path(source).expanduser()).parent
        try:
            given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise FewhopError(
                f"it cannot be read: {error.strerror}. To draft one, run: fewhop init FILE..."
            ) from error
        except (ValueError, RecursionError) as error:
            raise FewhopError(
                f"it is not TOML: {error}. Save it as UTF-8, put texts in quotes, and write paths "
                "with /."
            ) from error
    try:
        spec = GraphSpec.model_validate(given)
    except ValidationError as error:
        raise FewhopError(_advised(error)) from error
    _check_tables(spec)
    _check_tasks(spec)

    def beside(file: Any) -> Any:
        if isinstance(file, list | tuple):
            return list(map(beside, file))
        return folder / Path(file).expanduser() if is_path(file) else file

    def placed(sources: Mapping[str, Source]) -> dict[str, Source]:
        return {
            name: each if each.file is None else each.model_copy(update={"file": beside(each.file)})
            for name, each in sources.items()
        }

    return spec.model_copy(update={"tables": placed(spec.tables), "tasks": placed(spec.tasks)})


def _advised(error: ValidationError) -> str:
    """A misspelt key also makes a needed one missing, and is the better thing to say."""
    for each in error.errors():
        if each["type"] == "extra_forbidden":
            *above, name = map(str, each["loc"])
            keys = (
                (TableSpec if above[0] == "tables" else TaskFile).model_fields
                if above
                else GraphSpec.model_fields
            )
            near = difflib.get_close_matches(name.lower(), keys, 1)
            remedy = (
                f"Is it meant to be {near[0]}?" if near else f"Choose from: {listed(keys, 20)}."
            )
            return f"{'.'.join([*above, name])}: there is no such key. {remedy}"
    steps = error.errors()[0]["loc"]
    example = _EXAMPLES.get(str(steps[2 if len(steps) > 2 else 0])) if steps else None
    return f"{explained(error)}." + (f" Write it as {example}." if example else "")


def _check_tables(spec: GraphSpec) -> None:
    for name, table in spec.tables.items():
        for column, parent in table.links.items():
            _check_has_ids(spec, parent, f"tables.{name}.links.{column}")
        if table.file is None and (keys := sorted(table.model_fields_set - {"id", "file"})):
            raise FewhopError(
                f"tables.{name}.{keys[0]}: the table has no file. Add one, or remove the key."
            )
        features = *table.ignore, *table.categories, *table.text
        for column in filter({table.id, table.time, *table.links}.__contains__, features):
            raise FewhopError(
                f"tables.{name}: {quoted(column)} is its id, its time or a link, and so is no "
                "feature. Take it out of ignore, categories and text."
            )
        if table.keep and not table.time:
            raise FewhopError(
                f"tables.{name}.keep: the table has no time. Name its column with time."
            )


def _check_tasks(spec: GraphSpec) -> None:
    timed = [name for name, table in spec.tables.items() if table.time]
    for name, task in spec.tasks.items():
        place = f"tasks.{name}"
        if name in spec.tables:
            raise FewhopError(
                f"{place}: a table has this name too, and changes could not tell them apart. "
                "Rename one."
            )
        _check_has_ids(spec, task.table, f"{place}.table")
        table, delays = spec.tables[task.table], (task.known, task.known_after)
        if task.file is None and table.file is None:
            raise FewhopError(
                f"{place}.file: {task.table} has no file to hold the labels. Name theirs."
            )
        if task.time or table.time:
            if delays.count(None) != 1:
                raise FewhopError(
                    f"{place}: say when a label becomes known, with either known_after, such as "
                    '"30d", or known, a column of times. If it is known at once, set known_after '
                    '= "0s".'
                )
        elif timed:
            raise FewhopError(
                f"{place}.time: {timed[0]} has times, but the labels have none, so a model would "
                "learn from rows that came after the decision. Name the column that says when "
                "each was due."
            )
        elif keys := sorted(task.model_fields_set & {"known", "known_after", "keep"}):
            raise FewhopError(
                f"{place}.{keys[0]}: the labels have no time. Name its column with time."
            )


def _check_has_ids(spec: GraphSpec, name: str, place: str) -> None:
    if name not in spec.tables:
        raise FewhopError(
            f"{place}: there is no table {quoted(name)}. Choose from {listed(spec.tables)}, or "
            f"add [tables.{name}]."
        )
    if spec.tables[name].file is not None and not spec.tables[name].id:
        raise FewhopError(
            f"{place}: the table {name} has no id. Name its column with id, under [tables.{name}]."
        )
