"""Stands in for a Docker engine: what the Dockerfile and the compose file say, as local processes.

Paths are moved under a scratch folder, and each address to a free port on loopback.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest

from support.processes import Server, eventually, free_port

ROOT = Path(__file__).parents[2]
PORTS = {"redis": 6379, "postgres": 5432, "prometheus": 9090}
PORTS |= dict.fromkeys(("student", "teacher", "gpu", "payments", "follow"), 8000)
ENTRY_POINTS = {"loadtest": ["k6"]}  # of others' images


def tool(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return name


def run(command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def compose(*profiles, **variables):
    """The services as Compose resolves them, whatever the developer's shell or .env holds."""
    command = [tool("docker-compose"), "--env-file", os.devnull, "-f", "docker-compose.yml"]
    command += [f"--profile={profile}" for profile in profiles]
    env = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), **variables}
    return json.loads(run([*command, "config", "--format", "json"], cwd=ROOT, env=env))["services"]


@dataclass
class Image:
    """A target of the Dockerfile, with what it inherits."""

    steps: list[tuple[str, str, str]] = field(default_factory=list)
    """The stage, the instruction and its text."""

    @classmethod
    def of(cls, target):
        lines = re.sub(r"(?m)^\s*#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
        stages = {}
        for instruction, text in re.findall(r"(?m)^(\w+) (.*)", lines):
            if instruction == "FROM":
                parent, _, stage = text.split()
                stages[stage] = [*stages.get(parent, ())]
            stages[stage].append((stage, instruction, text))
        return cls(stages[target])

    def all(self, wanted):
        return [text for _, instruction, text in self.steps if instruction == wanted]

    def words(self, instruction):
        return json.loads(re.search(r"\[.*\]", self.all(instruction)[-1])[0])

    @property
    def environment(self):
        return dict(pair.split("=", 1) for text in self.all("ENV") for pair in shlex.split(text))


class Container(Server):
    def __init__(self, command, log, env):
        self.launch(command, log, env)


class Stack(ExitStack):
    """`installed` says that the image's own install is under `root`. Else this one stands in."""

    def __init__(self, root, services, installed=False):
        super().__init__()
        self.root, self.services, self.installed = root, services, installed
        self.ports = {name: free_port() for name in PORTS}

    def volume(self, name):
        (path := self.root / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return path

    def moved(self, text, name):
        """`text` with the paths and addresses that the service `name` would see."""
        places = {
            path: self.root / path[1:]
            for path in ("/opt/fewhop", "/usr/src/fewhop", "/var/cache/fewhop")
        }
        for mount in self.services[name].get("volumes", ()):
            places[mount["target"]] = self._mounted(mount)
            if mount["target"].startswith("/var/cache/fewhop/"):  # which no argument names
                link = self.root / mount["target"][1:]
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.exists():
                    link.symlink_to(self._mounted(mount))
        paths = "|".join(map(re.escape, places))
        text = re.sub(rf"(?<![\w/])({paths})\b", lambda found: str(places[found[0]]), text)
        if name in PORTS:
            text = text.replace(f"0.0.0.0:{PORTS[name]}", f"{name}:{PORTS[name]}")
        return self._addressed(text)

    def environment(self, name):
        service = self.services[name]
        if "build" not in service:
            return service.get("environment", {})
        given = Image.of(service["build"]["target"]).environment | service.get("environment", {})
        env = {key: self.moved(value, name) for key, value in given.items()}
        env["PATH"] = env["PATH"].replace("$PATH", os.environ["PATH"])
        if not self.installed:
            env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            del env["NUMBA_CACHE_DIR"]
        if name in PORTS:
            assert (env["FEWHOP_HOST"], env["FEWHOP_PORT"]) == ("0.0.0.0", str(PORTS[name]))
            env |= {"FEWHOP_HOST": "127.0.0.1", "FEWHOP_PORT": str(self.ports[name])}
        return env

    def command(self, name, arguments=None):
        service = self.services[name]
        entry_point, default = ENTRY_POINTS.get(name, []), []
        if "build" in service:
            image = Image.of(service["build"]["target"])
            entry_point, default = image.words("ENTRYPOINT"), image.words("CMD")
        arguments = arguments or service.get("command") or default
        words = [*(service.get("entrypoint") or entry_point), *arguments]
        return [self.moved(word, name).replace("$$", "$") for word in words]

    def run(self, name, *arguments, status=0):
        """Run a job to its end, as `docker compose run` does."""
        env = os.environ | self.environment(name)
        return run(self.command(name, arguments), status=status, env=env)

    def start(self, name, *more):
        command, log = [*self.command(name), *more], self.root / f"{name}.log"
        log.unlink(missing_ok=True)
        return self.enter_context(Container(command, log, self.environment(name)))

    def start_redis(self):
        tool("redis-server")
        (data,) = (m for m in self.services["redis"]["volumes"] if m["target"] == "/data")
        place = "--bind", "127.0.0.1", "--port", self.ports["redis"], "--dir", self._mounted(data)
        redis = self.start("redis", *place)
        eventually(lambda: self.healthy("redis"), pause=0.05)
        return redis

    def healthy(self, name):
        service = self.services[name]
        if "healthcheck" in service:
            _, line = service["healthcheck"]["test"]
            command = ["sh", "-c", line.replace(str(PORTS[name]), str(self.ports[name]))]
        else:
            command = Image.of(service["build"]["target"]).words("HEALTHCHECK")
        env = os.environ | self.environment(name)
        return subprocess.run(command, env=env, capture_output=True).returncode == 0

    def query(self, expression):
        """Prometheus's answer as pairs of labels and value, with none while it starts."""
        url = f"http://127.0.0.1:{self.ports['prometheus']}/api/v1/query"
        try:
            response = httpx.get(url, params={"query": expression}, trust_env=False)
        except httpx.ConnectError:
            return []
        if response.status_code == 503:
            return []
        assert response.status_code == 200, response.text
        return [(r["metric"], float(r["value"][1])) for r in response.json()["data"]["result"]]

    def _addressed(self, text):
        for name, port in PORTS.items():
            text = text.replace(f"{name}:{port}", f"127.0.0.1:{self.ports[name]}")
        return text

    def _mounted(self, mount):
        if mount["type"] == "volume":
            return self.volume(mount["source"])
        source = Path(mount["source"])
        if not (copy := self.root / "binds" / source.name).exists():
            shutil.copytree(source, copy)
            for path in copy.glob("*.yml"):
                text = self._addressed(path.read_text())
                text = text.replace(" /prometheus/", f" {self.volume('prometheus')}/")
                path.write_text(re.sub(r"scrape_interval: \w+", "scrape_interval: 250ms", text))
        return copy
