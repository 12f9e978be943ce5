"""fewhop serve"""

from typing import Annotated

from typer import Option

from fewhop.cli.options import Folder, Host, Port, Store
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import Device, RuntimeName, Target


def serve(
    folder: Folder,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    store: Store = None,
    workers: Annotated[int, Option(envvar="FEWHOP_WORKERS", min=1, help="One for each core.")] = 1,
    models: Annotated[
        str | None, Option(envvar="FEWHOP_MODELS", metavar="NAME,...", help="By default, all.")
    ] = None,
    no_seed: Annotated[
        bool,
        Option("--no-seed", envvar="FEWHOP_NO_SEED", help="Refuse to start on an empty store."),
    ] = False,
    compact_after: Annotated[
        int | None,
        Option(
            envvar="FEWHOP_COMPACT_AFTER",
            min=0,
            metavar="CHANGES",
            help="0 for never. By default, when the log reaches a quarter of the snapshot.",
        ),
    ] = None,
    device: Annotated[
        Device,
        Option(envvar="FEWHOP_DEVICE", help="auto takes CUDA if it starts."),
    ] = "cpu",
    runtime: Annotated[
        RuntimeName,
        Option(envvar="FEWHOP_RUNTIME", help="torchscript needs torch."),
    ] = "onnx",
) -> None:
    """Serve the current release over HTTP. An empty store is filled from the model folder."""
    from fewhop.service import server

    listener = server.bind(host, port)
    names = [name.strip() for name in models.split(",")] if models else None
    worker = server.Worker(
        ModelFolder.at(folder), listener, store, names, compact_after, Target(runtime, device)
    )
    server.serve(worker, workers=workers, seed=not no_seed)
