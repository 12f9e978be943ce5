"""fewhop demo"""

import json
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewhop.cli.commands.serve import NoKey
from fewhop.cli.commands.train import tables
from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Host, Port
from fewhop.core.errors import FewhopError
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.startup import open_replica

if TYPE_CHECKING:
    from fewhop.service.protocols.examples import Tour
    from fewhop.training import Dataset

_NO_SEARCH = {"epic": {"search_seconds": 0}}
# The second task on the payments should add little to the wait.
_BRIEF = {
    "students": ["features"],
    "teacher": {"layers": 1, "hidden": 32, "epochs": 3},
    "features": {"most": 30, "hidden": 32, "epochs": 10, "unlabelled": 0},
}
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
    no_key: NoKey = False,
) -> None:
    """Train on a generated graph or DATA, serve, and print requests to try.

    For linked tables with times, try --dataset payments, which has two tasks. Nothing is kept
    without --out. It takes its keys from FEWHOP_API_KEY and FEWHOP_READ_KEY.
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
    from fewhop.service.protocols.examples import example_requests
    from fewhop.service.server import run
    from fewhop.service.settings import Settings

    settings = Settings(no_key=no_key)
    listener = run.bind(host, port, settings.keys)
    url = run.url_of(listener)
    from fewhop.training import train

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the folder is cleared away
    with tempfile.TemporaryDirectory(prefix="fewhop-demo-") as directory:
        folder = ModelFolder.at(out or Path(directory) / "demo")
        is_payments = (data.dataset or "").lower() == "payments"
        dataset = _payments(data) if is_payments else data.read("demo")
        if not out:  # also before the training, which on a large graph would be a pity to lose
            print(fate, file=sys.stderr)
        for each in dataset.each_task():
            config: Mapping[str, Any] = _DEEP if dataset.name == "demo" else _NO_SEARCH
            if is_payments and each.snapshot.schema.task().query:
                config = _BRIEF
            report = tables(train(each, folder.path, config=config))
            print(f"Task {each.name}\n{report}\n" if dataset.parts else report)
        tasks = list(dataset.snapshot.schema.tasks)
        # Requests that name no task go to the first, also when the folder is served again.
        folder.switch(lambda current: current.model_copy(update={"needs_name": False}))
        if is_payments and "fraud" in tasks:
            requests = _on_payments(tasks)
        else:
            view = open_replica(folder, None).view
            requests = example_requests(view.for_task(tasks[0])).tour

        def invite() -> None:
            for title, (path, body) in requests.items():
                arguments = f"{url}{path}{_key_option()} -d {shlex.quote(json.dumps(body))}"
                print(f"\n# {title}\ncurl {arguments}")
            print(f"\nThe console is at {url}, and all routes are at {url}/docs.")
            print(f"{fate}\nPress Ctrl+C to stop.", flush=True)

        run.serve(run.Worker(folder, listener, settings), when_warm=invite)


def _key_option() -> str:
    """Return the option with which curl sends the first key, if any. The shell fills it in."""
    for variable in ("FEWHOP_API_KEY", "FEWHOP_READ_KEY"):
        if os.environ.get(variable, "").strip():
            return f' -H "Authorization: Bearer ${{{variable}%%,*}}"'
    return ""


def _payments(data: Data) -> "Dataset":
    """Read the payments tables with both of their tasks, unless one is named."""
    from fewhop.training import Dataset
    from fewhop.training.data.sources.public.payments import DERIVED_TASKS

    graph = data.linked()
    assert isinstance(graph, dict)
    graph["tasks"] |= DERIVED_TASKS
    return replace(Dataset.from_graph(graph, data.task), name="payments")


def _on_payments(tasks: list[str]) -> "Tour":
    """Return the requests that tell the story of one payment in the payments demo."""
    from fewhop.service.protocols.examples import CHANGE, PREDICT
    from fewhop.training.data.sources.public.payments import next_rows

    login, payment = next_rows()
    before = {"nodes": [payment["payer"]], "at": "2026-01-01 00:00"}
    after, waiting = before | {"at": payment["at"]}, {"upsert_rows": {"payments": [payment]}}
    tour: Tour = {
        "The newest account, as of midnight": (PREDICT, before),
        "Its first payment waits. Score it with that, and write nothing": (
            PREDICT,
            after | {"assume": waiting},
        ),
        "Send in the payment, and a login on a device that a ring has used": (
            CHANGE,
            {"upsert_rows": {"logins": [login], "payments": [payment]}},
        ),
        "Ask again, and for the rows that weighed most": (PREDICT, after | {"explain": True}),
        "As of midnight the answer is what it was, since those rows came later": (PREDICT, before),
    }
    if "dormant" in tasks:
        title = "Ask the same graph another question: will it pay nothing in the next 14 days?"
        tour[title] = PREDICT, after | {"task": "dormant"}
    return tour
