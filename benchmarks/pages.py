"""Puts the benchmarks' tables into the manual, so that no figure is copied by hand.

A page marks the place of each table as a block. A script that is run with --write replaces what the
block holds: the table, and a caption that names the command and the machine.

    <!-- table: NAME -->
    <!-- end of table -->
"""

import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
Row = Sequence[str]


def markdown(header: Row, rows: Iterable[Row]) -> str:
    """Return a table as Markdown."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def print_table(header: Row, rows: Iterable[Row]) -> None:
    """Print a table that has no place in the manual."""
    print(markdown(header, rows), end="\n\n", flush=True)


@dataclass(frozen=True)
class Page:
    """The place to which a script's tables go. With no `path`, they are only printed."""

    path: Path | None = None

    def table(
        self, name: str, header: Row, rows: Iterable[Row], *, note: str = "", command: str = ""
    ) -> None:
        """Print a table, and put it in the block `name`.

        `note` is a sentence of further results. `command` is by default the one that is running.
        """
        rows = list(rows)
        _print(name, header, rows, note)
        if self.path:
            caption = _caption(command or running_command(), [machine()])
            self._replace(name, [markdown(header, rows), note, caption])

    def rows(
        self, name: str, header: Row, rows: Iterable[Row], *, command: str, keys: int = 1
    ) -> None:
        """Print some rows of a table, and put them in the block `name`, which keeps its others.

        A row replaces the one that has the same first `keys` cells, or else goes last. Since the
        rows then come from several runs, `command` is the form that all of those have.
        """
        rows = list(rows)
        _print(name, header, rows)
        if not self.path or not rows:
            return
        block = self._find(name)["content"]
        lines = [line[2:-2].split(" | ") for line in block.splitlines() if line.startswith("| ")]
        if lines and lines[0] != list(header):
            sys.exit(f"The table {name} in {self.path} has other columns. Empty its block first.")
        by_key = {tuple(row[:keys]): row for row in (*lines[2:], *rows)}
        machines = [machine()]
        if len(by_key) > len(rows):
            machines = list(dict.fromkeys([*_machines_in(block), *machines]))
        self._replace(name, [markdown(header, by_key.values()), _caption(command, machines)])

    def _find(self, name: str) -> re.Match[str]:
        pattern = rf"<!-- table: {re.escape(name)} -->\n(?P<content>.*?)<!-- end of table -->"
        if found := re.search(pattern, self.path.read_text("utf-8"), re.DOTALL):
            return found
        sys.exit(f"{self.path} has no block for the table {name}.")

    def _replace(self, name: str, paragraphs: Sequence[str]) -> None:
        block = self._find(name)
        before, after = block.string[: block.start("content")], block.string[block.end("content") :]
        content = "".join(f"{paragraph}\n\n" for paragraph in paragraphs if paragraph)
        self.path.write_text(f"{before}\n{content}{after}", "utf-8")


def running_command() -> str:
    """Return this script's command line as the manual gives it, without --write."""
    arguments = [argument for argument in sys.argv[1:] if argument != "--write"]
    return shlex.join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *arguments])


def machine() -> str:
    """Return the number of cores and the name of the processor."""
    if sys.platform == "darwin":
        name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    else:
        found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        name = found[1] if found else platform.machine()
    return f"{os.cpu_count()} cores of {name.strip()}"


def _print(name: str, header: Row, rows: Sequence[Row], note: str = "") -> None:
    if rows:
        print(f"{name}\n")
        print_table(header, rows)
    if note:
        print(f"{note}\n")


def _caption(command: str, machines: Sequence[str]) -> str:
    return f"<sub>`{command}`, on {' or on '.join(machines)}</sub>"


def _machines_in(block: str) -> list[str]:
    found = re.search(r"`, on (.*)</sub>", block)
    return found[1].split(" or on ") if found else []
