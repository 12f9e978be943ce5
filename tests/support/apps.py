"""The service inside the test's own process, which starts in a tenth of a server's time."""

import json

from fastapi.testclient import TestClient

from fewhop.core.releases.release import write_release
from fewhop.service import create_app
from support.processes import Server


class App(Server):
    def __init__(self, folder, **options):
        self.app = create_app(folder, **options)
        self.dispatcher = self.app.dispatcher
        self.http = TestClient(self.app, "http://localhost", raise_server_exceptions=False)

    def __enter__(self):
        self.http.__enter__()
        return self

    def kill(self):
        self.http.__exit__()


def add_shouting_release(catalog, student="genn"):
    """Release 1 again, but its classes are in capitals and its student is called `loud`."""

    def write(path, number, _):
        first = catalog.fetch(1)
        files = {name: first.read(name) for name in first.manifest.checksums}
        manifest = first.manifest.model_dump(exclude={"checksums"})
        report = json.loads(files["report.json"])
        for record in (manifest, report):
            record["models"]["loud"] = record["models"].pop(student)
            record |= {"release": number, "default_model": "loud"}
        manifest["classes"] = [name.upper() for name in manifest["classes"]]
        write_release(path, files | {"report.json": json.dumps(report).encode()}, **manifest)

    return catalog.add(write)
