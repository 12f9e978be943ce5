"""Writes the pages of docs/reference/generated/ from the code. Run it with: make docs"""

import importlib
import pkgutil
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import MagicMock

from fastapi import FastAPI
from python_reference import PythonReference
from typer.main import get_command

from fewhop.cli.data import Data
from fewhop.cli.main import app
from fewhop.service import protocols
from fewhop.service.console import routes as console

FOLDER = Path(__file__).parents[1] / "docs/reference/generated"
NOTICE = "<!-- Written by `make docs`. Edit the help texts and docstrings in the code instead. -->"
OPTION_COLUMNS = "Option", "Default", "Variable", "Meaning"


def pages() -> dict[str, str]:
    parts = {"commands.md": commands(), "routes.md": routes(), "python.md": python()}
    return {name: "\n\n".join([NOTICE, *page]) + "\n" for name, page in parts.items()}


def commands() -> list[str]:
    page = [
        "# Commands",
        "Results go to standard output, and progress and warnings to standard error. "
        "An option that names a variable can also be set in the environment.",
    ]
    data = []
    for name, command in _leaves("fewhop", get_command(app)):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        own = [p for p in command.params if not p.hidden and (p.help or p not in arguments)]
        usage = [name, *map(_spelling, arguments)]
        if Data.__annotations__.keys() <= {p.name for p in own}:
            data = [p for p in own if p.name in Data.__annotations__]
            own = [p for p in own if p not in data]
            usage.append("DATA")
        page += [f"## {name}", f"`{' '.join(usage)}`", (command.help or "").strip()]
        if own:
            page.append(_table(OPTION_COLUMNS, map(_option, own)))
    return [
        *page,
        "## DATA",
        "These options name a dataset or tables. [Input files](../inputs.md) has the rules.",
        _table(OPTION_COLUMNS, map(_option, data)),
    ]


def routes() -> list[str]:
    return [
        "# Routes",
        "[Requests and replies](../requests.md) describes the bodies, and a running server has "
        "their schemas at `/docs`. It also serves [the console](../../guides/console.md) at `/`. "
        "The `/v2` routes are [the Open Inference Protocol](../../guides/kserve.md).",
        _table(("Route", "Query", "Does"), map(_route, operations())),
    ]


def python() -> list[str]:
    return [paragraph for paragraph in PythonReference(_table).paragraphs() if paragraph]


def operations() -> list[tuple[str, str, dict]]:
    """Adding routes needs no model, so this loads none and compiles no kernel."""
    service = FastAPI()
    names = [found.name for found in pkgutil.iter_modules(protocols.__path__)]
    for module in [console, *(importlib.import_module(f"{protocols.__name__}.{n}") for n in names)]:
        if hasattr(module, "add"):
            module.add(service, MagicMock())
    paths = service.openapi()["paths"]
    return [(path, *each) for path in sorted(paths) for each in sorted(paths[path].items())]


def _leaves(name, command):
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from _leaves(f"{name} {word}", child)


def _spelling(parameter) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return flags
    kind = parameter.type_descriptor.annotation
    if get_origin(kind) is Literal:
        return f"{flags} {'|'.join(get_args(kind))}"
    placeholder = {int: "N", float: "NUMBER", Path: "PATH"}.get(kind, "TEXT")
    return f"{flags} {parameter.metavar or placeholder}"


def _option(parameter) -> list[str]:
    unset = parameter.default is None or parameter.default is False
    return [
        f"`{_spelling(parameter)}`",
        "Required" if parameter.required else "" if unset else f"`{parameter.default}`",
        f"`{parameter.envvar}`" if parameter.envvar else "",
        parameter.help or "",
    ]


def _route(found) -> list[str]:
    path, method, operation = found
    query = [f"`{p['name']}`" for p in operation.get("parameters", ()) if p["in"] == "query"]
    does = operation.get("description") or f"{operation['summary'].capitalize()}."
    return [f"`{method.upper()} {path}`", ", ".join(query), does]


def _table(columns, rows) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
