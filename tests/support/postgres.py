"""A real PostgreSQL server on loopback, and the fixtures `postgres_server` and `postgres`."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg2
import pytest

from support.processes import eventually, free_port

USER, PASSWORD = "owner", "Xyzzy7plugh"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "shared_buffers": "16MB",
    "wal_level": "logical",
    # A reader must not rely on the defaults of these.
    "TimeZone": "Asia/Kolkata",
    "DateStyle": "SQL,DMY",
    "extra_float_digits": "0",
}


class PostgresDatabase:
    """One database of a server. `url` holds the password."""

    def __init__(self, port, name):
        self.port, self.name = port, name
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/{name}"

    @contextmanager
    def cursor(self):
        """A cursor of a new connection, which commits each statement."""
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            yield connection.cursor()

    def execute(self, statements, parameters=None):
        """Run SQL, and return the rows of the last statement if it has any."""
        with self.cursor() as cursor:
            cursor.execute(statements, parameters)
            return cursor.fetchall() if cursor.description else None


def _programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not found[0]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    return Path(found[0]).resolve().parent


class PostgresServer(PostgresDatabase):
    """A server whose files are in `folder`, and its database `postgres`."""

    def __init__(self, folder, settings):
        super().__init__(free_port(), "postgres")
        self.programs, self._folder, self._log = _programs(), folder, folder / "log"
        self._settings = _SETTINGS | settings | {"port": self.port}
        # It refuses to run as root, and no other user may enter the folders that pytest makes.
        self._user = "nobody" if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(folder, self._user)
            shutil.chown(folder / "password", self._user)
        create = ["--pgdata=data", f"--username={USER}", "--pwfile=password", "--no-sync"]
        create += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        assert self._launch("initdb", *create).wait() == 0, self._log.read_text()

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        self.process = self._launch("postgres", "-D", "data", *settings)
        eventually(self._answers, pause=0.05)

    def kill(self):
        """SIGKILL all of its processes, each of which has a session of its own."""
        self.process.send_signal(signal.SIGSTOP)
        children = psutil.Process(self.process.pid).children()
        for each in (*children, self.process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()
        eventually(lambda: all(map(_has_ended, children)))

    def _launch(self, program, *arguments):
        with self._log.open("a") as output:
            options = {"cwd": self._folder, "user": self._user, "stdout": output, "stderr": output}
            return subprocess.Popen([self.programs / program, *arguments], **options)

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        with suppress(psycopg2.OperationalError):
            return self.execute("SELECT 1")


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def running_postgres(**settings):
    """Start a `PostgresServer`."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        server = PostgresServer(Path(name), settings)
        try:
            server.start()
            yield server
        finally:
            server.process.send_signal(signal.SIGQUIT)  # It ends its own, and saves nothing.
            server.process.wait()


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as database:
        yield database


@pytest.fixture
def postgres(postgres_server):
    """The server's database, emptied. That is much quicker than making a new one."""
    schemas = "SELECT oid::regnamespace FROM pg_namespace WHERE nspname !~ '^(pg_|information_)'"
    names = ", ".join(name for (name,) in postgres_server.execute(schemas))
    postgres_server.execute(f"DROP SCHEMA {names} CASCADE; CREATE SCHEMA public")
    postgres_server.execute("GRANT USAGE ON SCHEMA public TO PUBLIC")
    return PostgresDatabase(postgres_server.port, postgres_server.name)
