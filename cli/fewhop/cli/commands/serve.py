"""fewhop serve"""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from fewhop.cli.options import Folder, Host, Port, Store
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import Device, RuntimeConfig, RuntimeName


def _option(variable: str, *flag: str, **more: Any) -> Any:
    return Option(*flag, envvar=f"FEWHOP_{variable}", **more)


NoKey = Annotated[
    bool,
    _option(
        "NO_KEY",
        "--no-key",
        help="Allow serving beyond loopback with no key, and take an empty key for none.",
    ),
]


def serve(
    folder: Folder,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    store: Store = None,
    workers: Annotated[int, _option("WORKERS", min=1, help="One for each core.")] = 1,
    models: Annotated[
        str | None, _option("MODELS", metavar="NAME,...", help="By default, all.")
    ] = None,
    no_seed: Annotated[
        bool, _option("NO_SEED", "--no-seed", help="Refuse to start on an empty store.")
    ] = False,
    compact_after: Annotated[
        int | None,
        _option(
            "COMPACT_AFTER",
            min=0,
            metavar="CHANGES",
            help="0 for never. By default, when the log reaches a quarter of the snapshot.",
        ),
    ] = None,
    device: Annotated[Device, _option("DEVICE", help="auto takes CUDA if it starts.")] = "cpu",
    runtime: Annotated[RuntimeName, _option("RUNTIME", help="torchscript needs torch.")] = "onnx",
    api_key: Annotated[
        str | None, _option("API_KEY", metavar="KEY,...", help="Needed to read and to write.")
    ] = None,
    read_key: Annotated[
        str | None, _option("READ_KEY", metavar="KEY,...", help="Allows all but changes.")
    ] = None,
    no_key: NoKey = False,
    allowed_hosts: Annotated[
        str | None,
        _option(
            "ALLOWED_HOSTS",
            metavar="NAME,...",
            help="With no key, the domain names that requests may use. * is a wildcard.",
        ),
    ] = None,
    max_queue: Annotated[
        int, _option("MAX_QUEUE", metavar="N", help="Requests that may wait for a model.")
    ] = 256,
    max_wait: Annotated[
        float, _option("MAX_WAIT", metavar="SECONDS", help="The longest wait in a queue.")
    ] = 2.0,
    shadow: Annotated[
        float,
        _option(
            "SHADOW",
            metavar="SHARE",
            help="Put this share of the students' requests to the teacher too, for the metrics.",
        ),
    ] = 0.0,
    drain: Annotated[
        int,
        _option(
            "DRAIN",
            min=0,
            metavar="SECONDS",
            help="After SIGTERM, fail /readyz and go on serving for this long.",
        ),
    ] = 0,
    log_format: Annotated[
        Literal["text", "json"], _option("LOG_FORMAT", help="json writes one object to a line.")
    ] = "text",
    access_log: Annotated[
        bool, _option("ACCESS_LOG", "--access-log", help="Log each request.")
    ] = False,
    trace: Annotated[
        bool, _option("TRACE", "--trace", help="Send traces to OTEL_EXPORTER_OTLP_ENDPOINT.")
    ] = False,
    decision_log: Annotated[
        Path | None,
        _option("DECISION_LOG", metavar="DIR", help="Record each prediction in this folder."),
    ] = None,
    decision_log_size: Annotated[
        str, _option("DECISION_LOG_SIZE", metavar="SIZE", help="Past it, the oldest are deleted.")
    ] = "10GB",
    decision_log_age: Annotated[
        str, _option("DECISION_LOG_AGE", metavar="TIME", help="How long a decision is kept.")
    ] = "90d",
) -> None:
    """Serve the current release over HTTP. The model folder fills its first store, once."""
    from fewhop.core.decisions.folder import Retention
    from fewhop.core.releases.opening import store_url
    from fewhop.service.keys import Keys
    from fewhop.service.server import run
    from fewhop.service.settings import Settings

    keys = Keys.from_options(api_key=api_key, read_key=read_key, hosts=allowed_hosts, no_key=no_key)
    place = ModelFolder.at(folder)
    settings = Settings(
        store=store_url(place, store),
        models=[name.strip() for name in models.split(",")] if models else None,
        compact_after=compact_after,
        target=RuntimeConfig(runtime, device),
        keys=keys,
        max_queue=max_queue,
        max_wait=max_wait,
        shadow=shadow,
        access_log=access_log,
        trace=trace,
        decision_log=decision_log,
        retention=Retention.of(decision_log_size, decision_log_age),
    )
    worker = run.Worker(place, run.bind(host, port, keys), settings)
    run.serve(worker, workers=workers, seed=not no_seed, drain=drain, log_format=log_format)
