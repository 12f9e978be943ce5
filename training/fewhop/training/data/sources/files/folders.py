"""Finds the files of a table that was saved in parts, in a folder or under a pattern."""

import glob
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from fewhop.core.errors import FewhopError
from fewhop.training.data.sources.reading import Reading, counted

_TABLES = {"", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet"}
_NULLS = "__HIVE_DEFAULT_PARTITION__", "NULL"


@dataclass(frozen=True)
class Part:
    """One of the files of a table."""

    path: Path
    partition: dict[str, str]
    """The values that folders such as `date=2024-12-31` give to its rows."""


def find_parts(path: Path, reading: Reading) -> list[Part]:
    """Find the files in a folder or under a pattern. Only folders beneath it are partitions."""
    if path.is_dir():
        return _with_partitions(_in_folder(path, reading), path)
    root = Path(*takewhile(lambda name: not glob.has_magic(name), path.parts))
    files = []
    for match in sorted(root.glob(str(path.relative_to(root)))):
        if _is_shown(match, root):
            files += _in_folder(match, reading) if match.is_dir() else [match]
    if not files:
        raise FewhopError(f"No file matches {path}. Check the pattern.")
    return _with_partitions(list(dict.fromkeys(files)), root)


def _in_folder(folder: Path, reading: Reading) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise FewhopError(
            f"{folder} is a Delta table, which keeps old rows too. Save it as Parquet."
        )
    files = [f for f in sorted(folder.rglob("*")) if f.is_file() and _is_shown(f, folder)]
    suffixes = list(map(plain_suffix, files))
    wanted = {".parquet"} if ".parquet" in suffixes else _TABLES
    parts = [file for file, suffix in zip(files, suffixes, strict=True) if suffix in wanted]
    if not parts:
        raise FewhopError(f"{folder} is a folder with no table in it. Name a file or a pattern.")
    if others := sorted({*files} - {*parts}):
        reading.warn(
            f"{folder}: left out {counted(len(others), 'file')} of another kind, such as "
            f"{others[0].relative_to(folder)}."
        )
    return parts


def plain_suffix(path: Path) -> str:
    """Return a file's suffix in lower case, passing over .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_shown(path: Path, root: Path) -> bool:
    """Say whether a file may hold rows, unlike Spark's `_SUCCESS`, checksums and lock files."""
    names = path.relative_to(root).parts
    return not any(name.startswith((".", "_", "~$")) and "=" not in name for name in names)


def _with_partitions(files: list[Path], root: Path) -> list[Part]:
    def partition(file: Path) -> dict[str, str]:
        pairs = (name.partition("=") for name in file.relative_to(root).parent.parts)
        return {
            unquote(name): "" if value in _NULLS else unquote(value)
            for name, equals, value in sorted(pairs)
            if name and equals
        }

    return [Part(file, partition(file)) for file in files]
