"""The entry point."""

import gc
import logging
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from fewhop.cli.commands import (
    decisions,
    erase,
    evaluate,
    follow,
    graph,
    graph_tables,
    releases,
    set_aside,
)
from fewhop.cli.repeats import keep_repeats
from fewhop.core.errors import FewhopError, flag, spelling_options

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in ("demo", "init", "inspect", "labels", "train", "bound", "predict", "serve", "refresh"):
    app.command()(getattr(import_module(f"fewhop.cli.commands.{name}"), name))
for command in (releases.releases, releases.promote, releases.rollback):
    app.command()(command)
for judging in (evaluate.evaluate, evaluate.threshold):
    app.command()(judging)
app.command()(erase.erase)
app.command()(follow.follow)
graph.app.command()(graph_tables.export)
graph.app.command("import")(graph_tables.import_)
app.add_typer(graph.app, name="graph")
app.add_typer(decisions.app, name="decisions")
app.add_typer(set_aside.app, name="set-aside")
keep_repeats(app)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.title()}: " if record.levelno > logging.INFO else ""
        return prefix + super().format(record)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("fewhop"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Distil graph neural networks into fast students, and serve them from a live graph."""
    context.with_resource(spelling_options(flag))


def main() -> None:
    gc.set_threshold(10_000)  # torch and Numba make millions of objects, and few are garbage
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("fewhop")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(prog_name="fewhop")
    except (FewhopError, OSError) as error:  # such as a full disk, or a folder that is not ours
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
