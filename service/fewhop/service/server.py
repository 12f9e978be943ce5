"""Runs the service under uvicorn, in this process or in several workers."""

import gc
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
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from fewhop.core.errors import FewhopError
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import prepare_for_serving
from fewhop.core.runtimes import Target
from fewhop.core.scorer import Scorer
from fewhop.core.stores import open_store
from fewhop.service.app import assemble
from fewhop.service.metrics import SHARED_DIRECTORY

log = logging.getLogger(__name__)
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": level, "propagate": False}
        for name, level in (("fewhop", "INFO"), ("uvicorn", "WARNING"))
    },
}


@dataclass(frozen=True)
class Worker:
    """What one process serves. It is pickled to each worker, where calling it makes the app."""

    folder: ModelFolder
    listener: socket.socket
    store: str | None = field(default=None, repr=False)
    models: list[str] | None = None
    compact_after: int | None = None
    target: Target = field(default_factory=Target)

    def load(self, patient: bool = False) -> FastAPI:
        scorer = Scorer(self.folder.current(), self.models, self.target)
        replica = self._replica(patient)
        app = assemble(scorer, replica, self.compact_after)
        # The loop gives up the GIL in every kernel, and would wait 5 ms each time to get it back.
        sys.setswitchinterval(0.0002)
        gc.collect()
        gc.freeze()  # or a full collection walks all that Numba made, in the middle of a request
        try:
            self.listener.listen()  # whoever reads the next line may connect at once
        except OSError as error:  # another process bound the port too, and was warm first
            host, port, *_ = self.listener.getsockname()
            raise _cannot_listen(host, port, error) from error
        log.info(
            f"Serving release {scorer.manifest.release} ({', '.join(scorer.models)}) at graph "
            f"version {replica.view.version} on {url_of(self.listener)}"
        )
        return app

    def __call__(self) -> FastAPI:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
        handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)  # uvicorn's would let it wait
        try:
            # A failure here stops every worker, so once any has served, it waits for its store.
            return self.load(patient=any(Path(os.environ[SHARED_DIRECTORY]).iterdir()))
        except FewhopError as error:
            log.error("%s", error)
            sys.exit(STARTUP_FAILURE)
        finally:
            signal.signal(signal.SIGTERM, handler)

    def _replica(self, patient: bool) -> Replica:
        """Never the first day's graph in place of one that the store has lost."""
        store, said = open_store(self.store, self.folder), ""
        while True:
            try:
                replica = Replica(self.folder, store)
                if replica.health.problem and store.writable:
                    raise replica.health.problem
                return replica
            except FewhopError as error:
                if not patient:
                    raise
                if said != (said := error.code):
                    log.error("A new worker waits, and the others go on. %s", error)
                time.sleep(0.5)


def _stop_with_parent() -> None:
    """A worker whose supervisor was killed would hold the port for good."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _cannot_listen(host: str, port: int, error: Exception) -> FewhopError:
    reason = getattr(error, "strerror", error)
    return FewhopError(
        f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port."
    )


def bind(host: str, port: int) -> socket.socket:
    """A socket that listens only once a worker is warm. Until then connections are refused."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        raise _cannot_listen(host, port, error) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def serve(
    worker: Worker,
    *,
    workers: int = 1,
    seed: bool = True,
    when_warm: Callable[[], None] = lambda: None,
) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests that have begun."""
    listener = worker.listener
    options: dict[str, Any] = {
        "log_config": _LOGGING,
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "ws": "none",
        "timeout_keep_alive": 75,  # longer than that of the usual proxies, which then close first
        "timeout_graceful_shutdown": 20,
        "timeout_worker_healthcheck": 60,
    }
    config = uvicorn.Config(worker, factory=True, workers=workers, **options)
    # A damaged release or a missing device must not fill a store.
    Scorer(worker.folder.current(), worker.models, worker.target)
    prepare_for_serving(worker.folder, worker.store, seed=seed)
    with closing(listener), suppress(KeyboardInterrupt):
        if workers == 1:
            app = worker.load()
            when_warm()
            uvicorn.Server(uvicorn.Config(app, **options)).run([listener])
            return
        with tempfile.TemporaryDirectory(prefix="fewhop-metrics-") as directory:
            os.environ[SHARED_DIRECTORY] = directory
            supervisor = Multiprocess(config, [listener])
            supervisor.run()
            if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
                raise FewhopError("A worker could not start. Its message is above.")
