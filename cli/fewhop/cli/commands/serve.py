"""fewhop serve"""

import inspect
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from typer import Option

from fewhop.cli.options import Folder, Host, LogFormat, Port, Store
from fewhop.core.errors import flag
from fewhop.core.releases.folder import ModelFolder
from fewhop.service.settings import Settings

_TYPES_OF_FLAGS = {"models": str | None, "decision_log": Path | None}
"""Python callers may give these settings in more forms than a flag can have."""


def _option(name: str, setting: str) -> Any:
    """Return Typer's declaration of the flag and the variable `name`, which give a setting."""
    _, described = get_args(Settings.__annotations__[setting])
    variable = f"FEWHOP_{name.upper()}"
    return Option(flag(name), envvar=variable, metavar=described.metavar, help=described.text)


NoKey = Annotated[bool, _option("no_key", "no_key")]


def serve(
    folder: Folder,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    store: Store = None,
    workers: Annotated[int, Option(envvar="FEWHOP_WORKERS", min=1, help="One for each core.")] = 1,
    drain: Annotated[
        int,
        Option(
            envvar="FEWHOP_DRAIN",
            min=0,
            metavar="SECONDS",
            help="After SIGTERM, fail /readyz and go on serving for this long.",
        ),
    ] = 0,
    log_format: LogFormat = "text",
    **flags: Any,
) -> None:
    """Serve the current release over HTTP. The model folder fills its first store, once."""
    from fewhop.core.releases.opening import store_url
    from fewhop.service.server import run

    seed = not flags.pop("no_seed")
    settings = Settings(seed=seed, **flags)
    place = ModelFolder.at(folder)
    settings = replace(settings, store=store_url(place, store))
    worker = run.Worker(place, run.bind(host, port, settings.keys), settings)
    run.serve(worker, workers=workers, drain=drain, log_format=log_format)


def _flags_of_settings() -> dict[str, inspect.Parameter]:
    """Return a parameter for Typer for each of the service's settings that has its `Help`."""
    found = {}
    for setting in fields(Settings):
        if get_origin(setting.type) is not Annotated:
            continue
        name, default = setting.name, setting.default
        if default is True:  # A flag can only turn it off.
            name, default = f"no_{name}", False
        kind = _TYPES_OF_FLAGS.get(name, get_args(setting.type)[0])
        found[name] = inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, _option(name, setting.name)],
        )
    return found


def _spread_flags() -> None:
    """Show Typer a parameter for each setting, in place of the `flags` of `serve`."""
    *own, _ = inspect.signature(serve).parameters.values()
    parameters = [*own, *_flags_of_settings().values()]
    vars(serve)["__signature__"] = inspect.Signature(parameters)
    serve.__annotations__ = {each.name: each.annotation for each in parameters}


_spread_flags()
