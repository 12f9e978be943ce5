"""fewhop demo"""

import json
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from fewhop.cli.commands.train import table
from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Host, Port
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
def demo(data: Data, host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Train on a generated graph or DATA, serve, and print requests to try. Nothing is kept."""
    from fewhop.service.protocols import openapi
    from fewhop.service.server import run

    url = run.url_of(listener := run.bind(host, port))
    from fewhop.training import train

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the folder is cleared away
    with tempfile.TemporaryDirectory(prefix="fewhop-demo-") as directory:
        folder = ModelFolder(Path(directory) / "demo")
        dataset = data.read("demo")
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
            print("Press Ctrl+C to stop.", flush=True)

        run.serve(run.Worker(folder, listener), when_warm=invite)
