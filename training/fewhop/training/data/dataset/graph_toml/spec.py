"""What a graph.toml says: the tables, the links between them, and the tasks."""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from fewhop.core.errors import FewhopError, explained, listed, option, quoted, spelling_options
from fewhop.core.inference.tasks import Metric
from fewhop.core.schema.change import Text
from fewhop.core.schema.compound import parent_time_name
from fewhop.core.schema.times import DAY, SECOND, parse_duration, parse_time
from fewhop.training.data.dataset.graph_toml.unfilled import check_filled
from fewhop.training.data.sources.databases.location import EXAMPLE_URL, locate, refuse_database
from fewhop.training.data.sources.files import is_path
from fewhop.training.data_options import (
    FeatureOptions,
    FileOptions,
    LabelOptions,
    Names,
    Options,
    parsed_options,
    takes_several,
)

MAX_TABLES, MAX_LINKS = 64, 16
Duration = Annotated[int, BeforeValidator(parse_duration)]
_Length = Annotated[Duration, Field(gt=0)]
# TOML has dates of its own, which need no quotes.
_Time = Annotated[
    int, BeforeValidator(lambda given: parse_time(str(given) if isinstance(given, date) else given))
]
NO_TASK = "Add [tasks.NAME], with a table and a label, or with events, a target and a horizon."
GraphSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a graph.toml, or a mapping of the same shape."""
_HISTORY_KEYS = "updated", "until", "arrived", "delay"
_QUERY_KEYS = "events", "where", "target", "rank", "only_new", "horizon", "active", "every"
_SPLIT_KEYS = "valid_from", "test_from"
_TRAINING_KEYS = "metric", "positive_class", "precision"
_BARE_KEYS = {"id", "file", "from_"}
_EXAMPLES = {
    "tables": '[tables.accounts], and under it file = "accounts.csv"',
    "tasks": '[tasks.fraud], and under it table = "accounts" and label = "fraud"',
    "links": 'links = { account_id = "accounts" }, with each column and the table that it names',
    "from": 'from = "orders", which names a table or a view, or holds a SELECT',
    "keep": 'keep = "400d"',
    "table": 'table = "accounts", which is the table whose rows are labelled',
    "precision": "precision = 0.9",
    "events": 'events = "orders", which is a table whose rows link to those that are labelled',
    "where": 'where = "NOT is_return", which is a condition in SQL',
    "target": 'target = "count(*) = 0", which is an aggregate in SQL',
    **{name: f'{name} = "28d"' for name in ("horizon", "active", "every")},
    **{name: f'{name} = "COLUMN"' for name in ("label", "known", "split")},
    **{name: f'{name} = "COLUMN"' for name in ("updated", "until", "arrived")},
    "id": 'id = "COLUMN", or for a table id = ["COLUMN", "COLUMN", ...]',
    "time": 'time = "COLUMN", or time = ["DATE_COLUMN", "TIME_OF_DAY_COLUMN"]',
    **{name: f'{name} = ["COLUMN", ...]' for name in ("ignore", "allow", "categories", "text")},
}


class SourceSpec(FileOptions):
    """The keys that the sections of tables and of tasks share."""

    file: Any = None
    """A path, a pattern, a data frame, or a list of those."""
    from_: str | None = Field(default=None, alias="from")
    """In place of a file: a table or a view of the database, or a SELECT, as it was written."""
    time: str | None = None
    keep: _Length | None = None
    arrived: str | None = None
    delay: Duration | None = None
    _clock: str | None = None

    @property
    def clock(self) -> str | None:
        """The column of the time of day, where `time` was a list. That is then the date's."""
        return self._clock

    @property
    def history_keys(self) -> list[str]:
        """Those of its keys that are about versions and arrival."""
        return [name for name in _HISTORY_KEYS if name in self.model_fields_set]

    @model_validator(mode="wrap")
    @classmethod
    def _take_clock(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        columns = _listed_columns(given, "time")
        if not 0 < len(columns) <= 2:
            return validate(given)
        section = validate({**given, "time": columns[0]})
        section._clock = columns[1] if len(columns) == 2 else None
        return section

    @property
    def has_source(self) -> bool:
        """Whether it has rows of its own, in a file or in the database."""
        return self.file is not None or self.from_ is not None

    @property
    def source_key(self) -> str:
        """The key that names its rows."""
        return "file" if self.from_ is None else "from"

    @property
    def options(self) -> Options:
        """Those of its keys that say how the file is read."""
        return parsed_options({name: value for name, value in self if name in Options.model_fields})


class TableSpec(FeatureOptions, SourceSpec):
    """A section [tables.NAME]."""

    links: dict[str, str] = Field(default={}, max_length=MAX_LINKS)
    updated: str | None = None
    until: str | None = None
    _never_changes: bool = False
    _id_parts: tuple[str, ...] = ()

    @property
    def id_columns(self) -> tuple[str, ...]:
        """The columns of its key. Where those are several, its `id` is None."""
        return self._id_parts or ((self.id,) if self.id else ())

    @model_validator(mode="wrap")
    @classmethod
    def _take_id_parts(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not (columns := _listed_columns(given, "id")):
            return validate(given)
        table = validate({**given, "id": columns[0] if len(columns) == 1 else None})
        table._id_parts = columns if len(columns) > 1 else ()
        return table

    @property
    def never_changes(self) -> bool:
        """Whether it says `time = false`. Its `time` is then None."""
        return self._never_changes

    @model_validator(mode="wrap")
    @classmethod
    def _take_false_time(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, Mapping) or given.get("time") is not False:
            return validate(given)
        table = validate({name: value for name, value in given.items() if name != "time"})
        table._never_changes = True
        return table


class TaskSection(LabelOptions, SourceSpec):
    """A section [tasks.NAME]. Its labels are in a file, in its table, or follow from events."""

    table: str
    label: str | None = None
    known: str | None = None
    known_after: Duration | None = None
    events: Names = ()
    where: str | None = None
    target: str | None = None
    rank: str | None = None
    only_new: bool = False
    horizon: _Length | None = None
    active: _Length | None = None
    every: _Length | None = None
    valid_from: _Time | None = None
    test_from: _Time | None = None
    metric: Metric | None = None
    positive_class: Text | None = None
    precision: Annotated[float, Field(gt=0, le=1)] | None = None

    @property
    def training_settings(self) -> dict[str, Any]:
        """Those of its keys that are settings of training, where they are given."""
        return self.model_dump(include={*_TRAINING_KEYS}, exclude_none=True)

    @property
    def is_query(self) -> bool:
        """Whether it says what to predict, in place of giving labels."""
        return not self.model_fields_set.isdisjoint(_QUERY_KEYS)

    @property
    def split_keys(self) -> list[str]:
        """Those of its keys that say when a split begins."""
        return [name for name in _SPLIT_KEYS if getattr(self, name) is not None]


class GraphSpec(BaseModel):
    """A whole graph.toml."""

    # An error would otherwise quote the whole input, with the database's password.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    database: Any = Field(default=None, repr=False, exclude=True)
    """A URL, a path or `$NAME`, of which `read_spec` makes a `Location`."""
    tables: Annotated[dict[Text, TableSpec], Field(min_length=1, max_length=MAX_TABLES)]
    tasks: dict[Text, TaskSection] = {}

    def chosen_tasks(self, name: str | None) -> list[str]:
        """Return the task of this name, or with none all tasks. There must be one."""
        if not self.tasks:
            raise FewhopError(f"tasks: there is none. {NO_TASK}")
        if name is not None and name not in self.tasks:
            raise FewhopError(
                f"tasks: there is no task {quoted(name)}. Name one with {option('task')}: "
                f"{listed(self.tasks)}."
            )
        return list(self.tasks) if name is None else [name]

    def time_from(self, name: str) -> str | None:
        """Return the link through which the rows of a table take their time, if they do.

        A column of dates may also link to a calendar that has no time. It is then the time itself.
        """
        table = self.tables[name]
        parent = self.tables.get(table.links.get(table.time or "", ""))
        return table.time if parent and parent.time and not table.clock else None

    def time_name(self, name: str) -> str | None:
        """Return the name under which the rows of a table have their time."""
        link = self.time_from(name)
        return parent_time_name(link) if link else self.tables[name].time

    def tasks_inside(self, table: str) -> dict[str, TaskSection]:
        """Return the tasks whose labels are columns of this table."""
        return {
            name: task
            for name, task in self.tasks.items()
            if task.table == table and not task.has_source and not task.is_query
        }


_Section = TypeVar("_Section", bound=SourceSpec)


def read_spec(graph: GraphSource) -> GraphSpec:
    """Read and check a graph.toml. Its paths are joined to the folder that it is in."""
    if isinstance(graph, Mapping):
        folder, given = Path(), graph
    else:
        path = Path(graph).expanduser()
        folder, given = path.parent, _read_toml(path)
    check_filled(given)
    try:
        spec = GraphSpec.model_validate(given)
    except ValidationError as error:
        raise FewhopError(_advice(error)) from error
    _check_sources(spec, folder)
    _check_tables(spec)
    _check_tasks(spec)
    tables, tasks = _with_paths(spec.tables, folder), _with_paths(spec.tasks, folder)
    with naming_key("database"):
        database = None if spec.database is None else locate(spec.database, folder)
    return spec.model_copy(update={"database": database, "tables": tables, "tasks": tasks})


@contextmanager
def naming_file(graph: GraphSource) -> Iterator[None]:
    """Put the name of the graph.toml before any error, which itself names only a key."""
    if not isinstance(graph, Mapping):
        refuse_database(graph)
    try:
        yield
    except FewhopError as error:
        if isinstance(graph, Mapping):
            raise
        raise FewhopError(f"{graph}: {error}", error.code) from error


@contextmanager
def naming_key(place: str) -> Iterator[None]:
    """Put the name of a key before any error."""
    try:
        yield
    except FewhopError as error:
        raise FewhopError(f"{place}: {error}", error.code) from error


def spelling_keys(place: str) -> AbstractContextManager[None]:
    """Have the messages that are made meanwhile name options as keys of the section `place`."""
    front_end = copy_context()

    def spell(name: str, value: str | None) -> str:
        if name not in TableSpec.model_fields and name not in TaskSection.model_fields:
            return front_end.run(option, name, value)
        if value is None:
            return f"the key {name} under [{place}]"
        is_list = name in TableSpec.model_fields and takes_several(name)
        written = f"[{quoted(value)}]" if is_list else quoted(value)
        return f"{name} = {written} under [{place}]"

    return spelling_options(spell)


def exact_duration(length: int) -> str:
    """Spell a duration as a graph.toml has it, where `format_duration` would round it."""
    days, rest = divmod(length, DAY)
    return f"{length / SECOND:f}".removesuffix(".000000") + "s" if rest else f"{days}d"


def _listed_columns(section: Any, name: str) -> tuple[str, ...]:
    """Return the columns under a key of a section, if they are a list of different names."""
    given = section.get(name) if isinstance(section, Mapping) else None
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        return ()
    return tuple(given) if len(set(given)) == len(given) else ()


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FewhopError(
            f"it cannot be read: {error.strerror}. To draft one, run: fewhop init FILE..."
        ) from error
    except (ValueError, RecursionError) as error:
        raise FewhopError(
            f"it is not TOML: {error}. Save it as UTF-8, put texts in quotes, and write paths "
            "with /."
        ) from error


def _with_paths(sections: Mapping[str, _Section], folder: Path) -> dict[str, _Section]:
    def joined(file: Any) -> Any:
        if isinstance(file, list | tuple):
            return list(map(joined, file))
        return folder / Path(file).expanduser() if is_path(file) else file

    return {
        name: each if each.file is None else each.model_copy(update={"file": joined(each.file)})
        for name, each in sections.items()
    }


def _advice(error: ValidationError) -> str:
    """Explain a mistake. A misspelt key comes first, since it also makes a needed one missing."""
    for each in error.errors():
        if each["type"] == "extra_forbidden":
            *section, name = map(str, each["loc"])
            model: type[BaseModel] = GraphSpec
            if section:
                model = TableSpec if section[0] == "tables" else TaskSection
            keys = [field.alias or key for key, field in model.model_fields.items()]
            remedy = f"Choose from: {listed(keys, 30)}."
            if name == "database":
                remedy = "Move it to the top of the file, above the first section."
            elif near := difflib.get_close_matches(name.lower(), keys, 1):
                remedy = f"Is it meant to be {near[0]}?"
            return f"{'.'.join([*section, name])}: there is no such key. {remedy}"
    steps = error.errors()[0]["loc"]
    example = _EXAMPLES.get(str(steps[2 if len(steps) > 2 else 0])) if steps else None
    return f"{explained(error)}." + (f" Write it as {example}." if example else "")


def _check_sources(spec: GraphSpec, folder: Path) -> None:
    example = f'database = "{EXAMPLE_URL}", or the path of a SQLite or DuckDB file'
    if spec.database is not None and not is_path(spec.database):
        raise FewhopError(f"database: it must be a text. Write {example}.")
    for group, sections in (("tables", spec.tables), ("tasks", spec.tasks)):
        for name, section in sections.items():
            place = f"{group}.{name}"
            if section.from_ and section.file is not None:
                raise FewhopError(f"{place}: it has both file and from. Remove one.")
            if section.from_ and spec.database is None:
                raise FewhopError(
                    f"{place}.from: no database is named. At the top of the file, write {example}."
                )
            files = section.file if isinstance(section.file, list | tuple) else [section.file]
            with naming_key(f"{place}.file"):
                for file in filter(is_path, files):
                    refuse_database(file, folder)


def _check_tables(spec: GraphSpec) -> None:
    for name, table in spec.tables.items():
        for column, parent in table.links.items():
            _check_has_ids(spec, parent, f"tables.{name}.links.{column}")
        if not table.has_source and (keys := sorted(table.model_fields_set - _BARE_KEYS)):
            raise FewhopError(
                f"tables.{name}.{keys[0]}: the table has no file. Add file or from, or remove "
                "the key."
            )
        # A draft ignores all the candidates for a time, of which one is then chosen.
        times = table.time, table.clock, table.updated, table.until, table.arrived
        ignored = (column for column in table.ignore if column not in times)
        for column in (*ignored, *table.categories, *table.text):
            if column in (*table.id_columns, *times, *table.links):
                raise FewhopError(
                    f"tables.{name}: {quoted(column)} is its id, its time or a link, and so is no "
                    "feature. Take it out of ignore, categories and text."
                )
        if table.keep and not table.time:
            raise FewhopError(
                f"tables.{name}.keep: the table has no time. Name its column with time."
            )
        _check_history_keys(table, f"tables.{name}")
        _check_parent_times(spec, name)


def _check_history_keys(table: TableSpec, place: str) -> None:
    _check_one_arrival(table, place)
    if table.updated and not table.id_columns:
        raise FewhopError(
            f"{place}.updated: the table has no id, so its rows have no versions. Name its column "
            "with id, or for a table of events use time."
        )
    if table.updated in table.id_columns and table.updated:
        raise FewhopError(
            f"{place}.id: the versions of a row share one id. Take {quoted(table.updated)} out."
        )
    if table.delay is not None and not (table.time or table.updated):
        raise FewhopError(
            f"{place}.delay: the table has no time to count it from. Name its column with time."
        )
    if table.never_changes and table.history_keys:
        raise FewhopError(
            f"{place}.{table.history_keys[0]}: time = false says that the table never changes. "
            "Remove one of the two."
        )


def _check_one_arrival(section: SourceSpec, place: str) -> None:
    if section.arrived and section.delay is not None:
        raise FewhopError(f"{place}: it has both arrived and delay. Remove one.")


def _check_parent_times(spec: GraphSpec, name: str) -> None:
    """Refuse tables that take their time from each other."""
    path = [name]
    while link := spec.time_from(path[-1]):
        path.append(spec.tables[path[-1]].links[link])
        if path[-1] in path[:-1]:
            raise FewhopError(
                f"tables.{name}.time: it leads in a circle, from {' to '.join(path)}. Give one of "
                "these a column of times."
            )


def _check_tasks(spec: GraphSpec) -> None:
    timed = [name for name, table in spec.tables.items() if table.time]
    for name, task in spec.tasks.items():
        place = f"tasks.{name}"
        _check_one_arrival(task, place)
        if name in spec.tables:
            raise FewhopError(
                f"{place}: a table has this name too, and changes could not tell them apart. "
                "Rename one."
            )
        _check_has_ids(spec, task.table, f"{place}.table")
        _check_split_keys(task, place)
        if task.is_query:
            _check_query_keys(task, place)
            continue
        if task.label is None:
            raise FewhopError(
                f"{place}.label: this key is needed. Write it as {_EXAMPLES['label']}. Or to "
                "derive the labels from the tables, give events, target and horizon."
            )
        table, delays = spec.tables[task.table], (task.known, task.known_after)
        if not task.has_source and not table.has_source:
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
        elif keys := sorted(
            task.model_fields_set & {"known", "known_after", "keep", *_HISTORY_KEYS, *_SPLIT_KEYS}
        ):
            raise FewhopError(
                f"{place}.{keys[0]}: the labels have no time. Name its column with time."
            )
        else:
            _refuse_history_keys(spec, name)


def _check_split_keys(task: TaskSection, place: str) -> None:
    if task.split and task.split_keys:
        raise FewhopError(f"{place}: it has both split and {task.split_keys[0]}. Remove one.")
    valid_from, test_from = task.valid_from, task.test_from
    if valid_from is not None and test_from is not None and valid_from >= test_from:
        raise FewhopError(f"{place}.valid_from: it must be before test_from. Change one of them.")


def _check_query_keys(task: TaskSection, place: str) -> None:
    given = [name for name in _QUERY_KEYS if name in task.model_fields_set]
    allowed = {"table", "kind", *_QUERY_KEYS, *_SPLIT_KEYS, *_TRAINING_KEYS}
    if others := sorted(task.model_fields_set - allowed):
        raise FewhopError(
            f"{place}.{others[0].removesuffix('_')}: this key is for labels that you give, and "
            f"{given[0]} for labels that are derived from the tables. Remove one of the two."
        )
    if task.rank is None and task.only_new:
        raise FewhopError(f"{place}.only_new: it is for a ranking. Give rank, or remove it.")
    for name in ("target", "kind", "positive_class", "precision"):
        if task.rank is not None and getattr(task, name) is not None:
            raise FewhopError(f"{place}.{name}: a task that has rank takes no {name}. Remove one.")
    for name in ("events", "horizon") if task.rank is not None else ("events", "target", "horizon"):
        if not getattr(task, name):
            raise FewhopError(
                f"{place}.{name}: a task that derives its labels needs this key. Write it as "
                f"{_EXAMPLES[name]}."
            )


def _refuse_history_keys(spec: GraphSpec, task: str) -> None:
    for name, table in spec.tables.items():
        if table.history_keys:
            raise FewhopError(
                f"tables.{name}.{table.history_keys[0]}: the labels have no time, so every example "
                f"reads the rows as they stand. Name its column with time under [tasks.{task}], or "
                "remove the key."
            )


def _check_has_ids(spec: GraphSpec, name: str, place: str) -> None:
    if name not in spec.tables:
        raise FewhopError(
            f"{place}: there is no table {quoted(name)}. Choose from {listed(spec.tables)}, or "
            f"add [tables.{name}]."
        )
    if len(spec.tables[name].id_columns) > 1:
        raise FewhopError(
            f"{place}: the key of {name} has several columns, so nothing can link to it. Join "
            "them into one column in both tables, such as with a query."
        )
    if spec.tables[name].has_source and not spec.tables[name].id:
        raise FewhopError(
            f"{place}: the table {name} has no id. Name its column with id, under [tables.{name}]."
        )
