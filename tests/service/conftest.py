import shutil
import threading
from contextlib import ExitStack

import pytest

from fewhop.core.inference.scorer import Scorer
from support.apps import App
from support.processes import Server


@pytest.fixture(scope="session")
def guarded(trained, tmp_path_factory):
    """One server that is set up for production, and that tests may write to."""
    place = tmp_path_factory.mktemp("guarded")
    folder = shutil.copytree(trained, place / "model")
    options = "--api-key", "old-secret,write-secret", "--max-queue", 8, "--log-format", "json"
    env = {"FEWHOP_READ_KEY": "read-secret", "FEWHOP_ACCESS_LOG": "1"}
    with Server(place / "log", folder, *options, env=env) as server:
        yield server.ready("write-secret")


@pytest.fixture(scope="module")
def linked_app(linked, tmp_path_factory):
    """For a module's tests that store nothing."""
    with App(shutil.copytree(linked, tmp_path_factory.mktemp("linked") / "model")) as app:
        yield app


@pytest.fixture
def start_app():
    with ExitStack() as stack:
        yield lambda folder, **options: stack.enter_context(App(folder, **options))


@pytest.fixture
def hold_teacher(start_app, monkeypatch):
    """Call it, and the teacher stops in each request until the event that it returns is set."""
    go, predict = threading.Event(), Scorer.predict

    def held(self, view, request, name=None, *more):
        if name == "teacher" and threading.current_thread().name.startswith("fewhop-teacher"):
            go.wait(30)  # the limit only keeps a failing test from hanging
        return predict(self, view, request, name, *more)

    yield lambda: monkeypatch.setattr(Scorer, "predict", held) or go
    go.set()
