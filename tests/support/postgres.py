"""A real PostgreSQL server on loopback, and the fixtures `postgres_server` and `postgres`."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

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


@contextmanager
def running_postgres():
    """Start a server, and yield its database `postgres`."""
    programs, port = _programs(), free_port()
    # It refuses to run as root, and no other user may enter the folders that pytest makes.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder, log = Path(name), Path(name, "log")
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)
        create = ["--pgdata=data", f"--username={USER}", "--pwfile=password", "--no-sync"]
        create += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        settings = [f"--{name}={value}" for name, value in (_SETTINGS | {"port": port}).items()]
        database = PostgresDatabase(port, "postgres")
        with log.open("w") as output:
            options = {"cwd": folder, "user": user, "stdout": output, "stderr": output}
            created = subprocess.run([programs / "initdb", *create], **options)
            assert created.returncode == 0, log.read_text()
            server = subprocess.Popen([programs / "postgres", "-D", "data", *settings], **options)

        def answers():
            assert server.poll() is None, log.read_text()
            with suppress(psycopg2.OperationalError):
                return database.execute("SELECT 1")

        try:
            eventually(answers, pause=0.05)
            yield database
        finally:
            server.send_signal(signal.SIGQUIT)  # It ends its own processes, and saves nothing.
            server.wait()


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
