"""The arguments that the scripts share."""

import argparse

from fewhop.core.releases.folder import ModelFolder
from pages import DOCS, Page


def parser_of(description: str | None, page: str = "benchmarks.md") -> argparse.ArgumentParser:
    """Return a script's parser. What it parses has a `page`, which takes the script's tables."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument(
        "--write",
        dest="page",
        action="store_const",
        const=Page(DOCS / page),
        default=Page(),
        help=f"also put the tables in docs/{page}",
    )
    return parser


def folder_parser(description: str | None, seconds: int | None = None) -> argparse.ArgumentParser:
    """Return the parser of a script that takes a model folder, and may have rounds of `seconds`."""
    parser = parser_of(description)
    parser.add_argument("folder", type=ModelFolder.at, help="a model folder, which is only read")
    if seconds:
        parser.add_argument("--seconds", type=int, default=seconds, help="the length of a round")
    return parser
