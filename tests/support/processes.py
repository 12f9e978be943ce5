"""Real servers on loopback, each ended by the test that started it."""

import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import redis
from prometheus_client.parser import text_string_to_metric_families

from support.forks import Fork

_FEWHOP = "-m", "fewhop.cli"
_TRAINS = "train", "refresh", "demo", "bound"


def eventually(check, seconds=60, pause=0.01):
    """The first true value of `check()`. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(pause)
    return value


def python(*arguments, status=0, **options):
    """Run a script or `-m MODULE` to its end, as a `Fork`. Returns its `stdout` and `stderr`."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = Fork(arguments, *outputs, **options)
        try:
            process.wait()
        finally:
            process.send_signal(signal.SIGKILL)
        stdout, stderr = (path.read_bytes().decode() for path in outputs)  # each CR as it is
    assert process.returncode == status, stdout[-2000:] + stderr
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def fewhop(*arguments, **options):
    done = python(*_FEWHOP, *arguments, torch=arguments[0] in _TRAINS, **options)
    assert "Traceback" not in done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process:
    def launch(self, command, log, env=None):
        self.log_path = log
        with log.open("a") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=output,
                stderr=output,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    """`fewhop serve`. It starts in the background, and `ready` waits for it."""

    def __init__(self, log, *arguments, env=None, command="serve", program=None):
        """It is a `Fork`, unless `program` gives the words that start a new process."""
        self.log_path, arguments = log, (command, *arguments, "--port", 0)
        if program:
            self.launch([*program, *arguments], log, env)
        else:
            self.process = Fork([*_FEWHOP, *arguments], log, log, env=env, torch=command in _TRAINS)

    def ready(self, key=None):
        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r'Serving .* on ([^\s"]+)\S*\n', self.log)

        self.url = eventually(announced, 180)[1]
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        return self

    def get(self, path, **parameters):
        response = self.http.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, body, **headers):
        response = self.http.post(path, json=body, headers=headers)
        assert response.status_code == 200, response.text
        return response.json()

    def predict(self, *nodes, model="genn", **options):
        return self.post(f"/v1/models/{model}/predict", {"nodes": nodes, **options})

    def change(self, **parts):
        return self.post("/v1/graph/changes", parts)["graph_version"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [s for family in families for s in family.samples if s.name == name]
        return sum(s.value for s in samples if labels.items() <= s.labels.items())


class Redis(Process):
    """A Redis that is set up as the docs advise, unless `options` say otherwise."""

    def __init__(self, directory, options=()):
        self.directory, self.options, self.port = directory, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis(port=self.port, host="127.0.0.1", retry=None, protocol=2)
        self.start()

    def start(self):
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.directory]
        durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        self.launch(["redis-server", *place, *durable, *self.options], self.directory / "log")
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, self.log
        with suppress(redis.ConnectionError):
            try:
                return self.client.ping()
            except redis.AuthenticationError:
                return True
        return False
