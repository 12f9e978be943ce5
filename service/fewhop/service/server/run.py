"""Runs the service under uvicorn, in this process or in several workers."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from fewhop.core.errors import FewhopError, flag, keyword, spelling_options
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica.replica import Replica
from fewhop.service.keys import Keys
from fewhop.service.server import process
from fewhop.service.server.app import Service, prepare
from fewhop.service.settings import Settings
from fewhop.service.telemetry import logs
from fewhop.service.telemetry.metrics import SHARED_DIRECTORY

log = logging.getLogger(__name__)
_NAMES_IN_REQUESTS = {"table", "task", *PredictRequest.model_fields}
_UNTIL_EXIT = ExitStack()
"""A worker process never leaves the contexts that it enters here."""


def _spelt(name: str, value: str | None) -> str:
    """Spell an option as a flag of `fewhop serve`, unless it is one that a request gives."""
    return keyword(name, value) if name in _NAMES_IN_REQUESTS else flag(name, value)


@dataclass(frozen=True)
class Worker:
    """What one process serves. It is pickled to each worker, where calling it makes the app."""

    folder: ModelFolder
    listener: socket.socket
    settings: Settings = field(default_factory=Settings)

    def load(self, patient: bool = False) -> Service:
        """Make the app and begin to listen. If `patient`, wait for a fault to be mended."""
        app = self._service(patient)
        process.tune()
        try:
            self.listener.listen()  # whoever reads the next line may connect at once
        except OSError as error:  # another process bound the port too, and was warm first
            host, port, *_ = self.listener.getsockname()
            raise _cannot_listen(host, port, error) from error
        releases, view = app.dispatcher.releases, app.dispatcher.replica.view
        served = ", ".join(
            f"release {each.number}{'' if releases.only else f' of {task}'} "
            f"({', '.join(each.scorer.models)})"
            for task, each in releases.loaded.items()
        )
        log.info(f"Serving {served} at graph version {view.version} on {url_of(self.listener)}")
        return app

    def __call__(self) -> Service:
        """Make the app of a worker process. uvicorn's tasks inherit the context of this call."""
        _UNTIL_EXIT.enter_context(spelling_options(_spelt))
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)  # uvicorn's would let it wait
        try:
            # A failure here stops every worker, so once any has served, it waits for a remedy.
            app = self.load(patient=any(Path(os.environ[SHARED_DIRECTORY]).iterdir()))
        except FewhopError as error:
            log.error("%s", error)
            sys.exit(STARTUP_FAILURE)
        finally:
            signal.signal(signal.SIGTERM, handler)
        return _unready_at_sigterm(app)

    def _service(self, patient: bool) -> Service:
        """Make the app, but never on the folder's first graph where the store has lost its own."""
        store, said = open_store(self.settings.store, self.folder), ""
        while True:
            try:
                replica = Replica(self.folder, store, bool(self.settings.decision_log))
                if replica.health.problem and store.writable:
                    raise replica.health.problem
                return Service(replica, self.settings)
            except FewhopError as error:
                if not patient:
                    raise
                if error.code != said:
                    said = error.code
                    log.error("A new worker waits, and the others go on. %s", error)
                time.sleep(0.5)


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # uvicorn leaves the worker's end of each pipe open here too. A ping to a worker that dies
        # would then see no end of file, and wait out the whole health check.
        for child in self.processes:
            child.child_conn.close()
        super().keep_subprocess_alive()


def _unready_at_sigterm(app: Service) -> Service:
    """Have SIGTERM fail the app's readiness probe. Call it once uvicorn has set its handler."""
    stop = signal.getsignal(signal.SIGTERM)

    def drain(number: int, frame: FrameType | None) -> None:
        app.dispatcher.draining = True
        if callable(stop):
            stop(number, frame)

    signal.signal(signal.SIGTERM, drain)
    return app


def _stop_with_parent() -> None:
    """Stop this worker once its supervisor has gone, or it would hold the port for good."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _cannot_listen(host: str, port: int, error: Exception) -> FewhopError:
    reason = getattr(error, "strerror", error)
    return FewhopError(
        f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
    )


def bind(host: str, port: int, keys: Keys) -> socket.socket:
    """Return a socket that refuses connections until a worker is warm and listens on it.

    Raises if the address cannot be had, or needs a key that `keys` lacks.
    """
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
        keys.check_address(listener.getsockname()[0])
    except FewhopError:
        listener.close()
        raise
    except (OSError, TypeError) as error:
        listener.close()
        raise _cannot_listen(host, port, error) from error
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the address of a bound socket, as a URL."""
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def serve(
    worker: Worker,
    *,
    workers: int = 1,
    drain: int = 0,
    log_format: logs.LogFormat = "text",
    when_warm: Callable[[], None] = lambda: None,
) -> None:
    """Serve until SIGTERM and `drain` seconds more, and finish the requests that have begun."""
    listener = worker.listener
    options: dict[str, Any] = {
        "factory": True,
        "loop": "fewhop.service.server.event_loop:Loop",
        "http": "fewhop.service.http.connection:Connection",
        "log_config": logs.configuration(log_format),
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "ws": "none",
        "timeout_keep_alive": 75,  # longer than that of the usual proxies, which then close first
        "timeout_lame_duck": drain,
        "timeout_graceful_shutdown": 20,
        "timeout_worker_healthcheck": 60,
    }
    config = uvicorn.Config(worker, workers=workers, **options)
    prepare(worker.folder, worker.settings)
    with closing(listener), suppress(KeyboardInterrupt), spelling_options(_spelt):
        if workers == 1:
            app = worker.load()
            when_warm()
            config = uvicorn.Config(lambda: _unready_at_sigterm(app), **options)
            uvicorn.Server(config).run([listener])
            return
        with tempfile.TemporaryDirectory(prefix="fewhop-metrics-") as directory:
            os.environ[SHARED_DIRECTORY] = directory
            supervisor = _Supervisor(config, [listener])
            supervisor.run()
            if any(child.exitcode == STARTUP_FAILURE for child in supervisor.processes):
                raise FewhopError("A worker could not start. Its message is above.")
