"""The options that say how tables are read, each declared once.

Each is a flag of the commands and a keyword of `Dataset.from_tables`. Those of the first three
groups are keys of graph.toml too. The command line imports this, so it needs no extra.
"""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from fewhop.core.errors import FewhopError, explained

LabelKind: TypeAlias = Literal["classification", "regression"]


@dataclass(frozen=True)
class Help:
    """How a command's help shows an option."""

    text: str
    value: str | None = "COLUMN"
    """The word that stands for its value."""


def _as_names(given: object) -> object:
    return (given,) if isinstance(given, str) else given


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError("no encoding has this name. Try utf-8, cp1250 or shift_jis") from None


Names: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
"""One name or several."""
_Encoding: TypeAlias = Annotated[str, AfterValidator(_known_encoding)]


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FileOptions(_Group):
    """The options of any file: its column of ids, what to pass over, and how cells are spelt."""

    id: Annotated[str | None, Help("The nodes' ids.")] = None
    ignore: Annotated[Names, Help("Leave it out. Takes several.")] = ()
    allow: Annotated[Names, Help("It looks like a leak, and is none. Takes several.")] = ()
    missing: Annotated[Names | None, Help("How a missing value is spelt. Repeatable.", "TEXT")] = (
        None
    )
    decimal: Annotated[Literal[".", ","] | None, Help("The decimal mark.", ".|,")] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Help("How to read 01/02/03.", "dmy|mdy|ymd")
    ] = None
    encoding: Annotated[_Encoding | None, Help("Of text files.", "NAME")] = None


class FeatureOptions(_Group):
    """The options that give a feature its kind, where its cells would suggest another."""

    categories: Annotated[Names, Help("Its values are codes. Takes several.")] = ()
    text: Annotated[Names, Help("Read it as free text. Takes several.")] = ()


class LabelOptions(_Group):
    """The options that say how labels are read and split."""

    kind: Annotated[
        LabelKind | None,
        Help("Whether the label is a class or a number.", "classification|regression"),
    ] = None
    split: Annotated[str | None, Help("train, valid and test, or times to split by.")] = None
    label_separator: Annotated[
        str | None, Help("What stands between a node's several labels.", "TEXT")
    ] = None


class _PlainGraphOptions(_Group):
    """The options that only a plain graph has. Its labels may have a column for each class."""

    source: Annotated[str | None, Help("One end of each edge.")] = None
    target: Annotated[str | None, Help("The other end.")] = None
    edge_features: Annotated[Names, Help("Numbers in the edge table to keep. Takes several.")] = ()
    label: Annotated[Names, Help("What to predict.")] = ()
    split_seed: Annotated[int, Help("For a split by lot. By default 0.", None)] = 0


class Options(FeatureOptions, FileOptions, LabelOptions, _PlainGraphOptions):
    """All the options. A table or a task of graph.toml is read by these too."""


def takes_several(name: str) -> bool:
    """Say whether an option takes a list of values."""
    return Options.model_fields[name].annotation in (tuple[str, ...], Names | None)


def parsed_options(given: Mapping[str, object]) -> Options:
    """Check the options that a user gave, of which None stands for the default."""
    try:
        return Options.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise FewhopError(f"Bad option: {explained(error)}.") from error
