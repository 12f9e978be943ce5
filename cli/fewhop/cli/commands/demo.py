"""fewhop demo"""

import json
import shlex
import signal
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.commands.train import table
from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Host, Port
from fewhop.core.errors import FewhopError
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.startup import open_for_reading

_NO_SEARCH = {"epic": {"search_seconds": 0}}
# The generated graph is so small that only a deep teacher is slow on it.
_DEEP = {
    "teacher": {"layers": 6, "hidden": 64, "epochs": 80},
    "epic": {"layers": 2, "hidden": 64, "epochs": 10, "search_seconds": 0},
    "context": {"hidden": 64, "epochs": 15},
}


@takes_data
def demo(
    data: Data,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep the models and the graph in a new folder.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
) -> None:
    """Train on a generated graph or DATA, serve, and print requests to try.

    Nothing is kept without --out.
    """
    again = f"fewhop serve {shlex.quote(str(out))}"
    if out and ModelFolder.at(out).exists:
        raise FewhopError(
            f"{out} already holds a model. Choose another --out, or serve that one with: {again}"
        )
    fate = (
        f"The models, and what you store, are kept. Serve them again with: {again}"
        if out
        else "Nothing is kept: the models, and what you store, are deleted when the demo stops. "
        "To keep them, run it with --out FOLDER."
    )
    from fewhop.service.protocols import openapi
    from fewhop.service.server import run

    url = run.url_of(listener := run.bind(host, port))
    from fewhop.training import train

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the folder is cleared away
    with tempfile.TemporaryDirectory(prefix="fewhop-demo-") as directory:
        folder = ModelFolder.at(out or Path(directory) / "demo")
        dataset = data.read("demo")
        if not out:  # also before the training, which on a large graph would be a pity to lose
            print(fate, file=sys.stderr)
        config = _DEEP if dataset.name == "demo" else _NO_SEARCH
        report = train(dataset, folder.path, config=config)
        print(table(report))
        node = openapi.example_node(open_for_reading(folder, None).view)
        requests = {
            "A stored node": ("/v1/predict", {"nodes": node["neighbors"][:1]}),
            "A node that was never stored": ("/v1/predict", {"nodes": [node]}),
            "Teacher and student side by side": ("/v1/compare", {"nodes": node["neighbors"]}),
            "Store that node": ("/v1/graph/changes", openapi.example_change(node)),
        }

        def invite() -> None:
            for title, (path, body) in requests.items():
                print(f"\n# {title}\ncurl {url}{path} -d {shlex.quote(json.dumps(body))}")
            print(f"\nThe console is at {url}, and all routes are at {url}/docs.")
            print(f"{fate}\nPress Ctrl+C to stop.", flush=True)

        run.serve(run.Worker(folder, listener), when_warm=invite)
