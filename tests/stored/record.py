"""Records examples of today's stored formats: python -m stored.record FOLDER NAME..., from tests/.

It uses only the command line and HTTP. Each example becomes one archive, which holds:

    model/                 a model folder with its SQLite store
    redis/                 the DUMP of each key of a Redis store that was given the same changes
    backup.snapshot        a backup of that, with backup.snapshot.releases
    decisions/             the decision log of both servers
    expected.json          what was asked, and what was answered

Record new ones when a format number rises. Never change or remove one that was released.
"""

import json
import shutil
import signal
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from stored.examples import EXAMPLES
from support.processes import Redis, Server, fewhop

ANSWER_FIELDS = "id", "label", "scores", "value", "interval", "items"


def answers(server, requests, models):
    """What each model says to each request."""
    found = {}
    for model in models:
        replies = [server.post(f"/v1/models/{model}/predict", body) for body in requests]
        found[model] = [
            {name: prediction[name] for name in ANSWER_FIELDS if name in prediction}
            for reply in replies
            for prediction in reply["predictions"]
        ]
    return found


def contents(server, paths):
    """The reply to each read, or None where the graph has no such node."""
    replies = {path: server.http.get(path) for path in paths}
    assert {reply.status_code for reply in replies.values()} == {200, 404}
    return {path: reply.json() if reply.is_success else None for path, reply in replies.items()}


@contextmanager
def serving(scratch, *arguments):
    """A server that is stopped gracefully, so that its decision log is whole."""
    (scratch / "server.log").unlink(missing_ok=True)
    with Server(scratch / "server.log", *arguments, "--compact-after", 0) as server:
        yield server.ready()
        server.signal(signal.SIGTERM)
        server.process.wait(60)


def live(example, folder, store, log, scratch):
    """Change a store as the example says, and return what it then answers."""
    with serving(scratch, folder, *store) as server:
        server.change(**example.compacted)
    fewhop("erase", folder, example.erased, example.lifted, *store)
    fewhop("erase", folder, example.lifted, "--lift", *store)
    if example.write_import:
        fewhop("graph", "import", folder, *example.write_import(scratch / "import"), *store)
    with serving(scratch, folder, *store, "--decision-log", log) as server:
        for change in example.logged:
            server.change(**change)
        decisions = {}
        for index, body in enumerate(example.requests):
            request_id = f"{'redis' if store else 'sqlite'}-{index}"
            reply = server.post("/v1/predict", body, **{"X-Request-Id": request_id})
            decisions[request_id] = [
                {name: each[name] for name in ANSWER_FIELDS if name in each}
                for each in reply["predictions"]
            ]
        graph = server.get("/v1/graph")
        models = json.loads((folder / "releases/1/manifest.json").read_text())["models"]
        found = {
            "graph": {name: value for name, value in graph.items() if name != "graph_epoch"},
            "answers": answers(server, example.requests, models),
            "contents": contents(server, example.reads),
        }
    return found, decisions


def record(example, out, scratch):
    (scratch / "settings.toml").write_text(example.settings)
    data = example.write_files(scratch)
    fewhop("train", *data, "--config", scratch / "settings.toml", "--out", out / "model")
    copy = shutil.copytree(out / "model", scratch / "model")
    expected, decisions = live(example, out / "model", [], out / "decisions", scratch)

    (out / "redis").mkdir()
    with Redis(scratch, ["--rdbcompression", "no"]) as redis:
        store = ["--store", redis.url]
        from_redis, more_decisions = live(example, copy, store, out / "decisions", scratch)
        fewhop("graph", "backup", copy, out / "backup.snapshot", *store)
        for key in redis.client.scan_iter():
            (out / "redis" / quote(key)).write_bytes(redis.client.dump(key))
    assert from_redis == expected

    expected |= {
        "requests": example.requests,
        "erased_write": example.erased_write,
        "decisions": decisions | more_decisions,
    }
    (out / "expected.json").write_text(json.dumps(expected) + "\n")


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    (destination := Path(sys.argv[1])).mkdir()
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as scratch:
            record(EXAMPLES[name], Path(out), Path(scratch))
            with tarfile.open(destination / f"{name}.tar.xz", "w:xz") as archive:
                archive.add(out, ".", filter=without_owner)
