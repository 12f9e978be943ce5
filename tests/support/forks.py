"""Real processes that start at once, as forks of one that has done their imports.

Those take two seconds for a server and eight for training, which is longer than most tests.
A fork has a session, an environment, a folder and output files of its own. To vary what is read
at the start or during an import, such as PYTHON* and NUMBA_*, start a new Python instead.
"""

import gc
import os
import runpy
import subprocess
import sys
import threading
import time
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

_SERVING = "fewhop.cli.main", "fewhop.service.server.run", "fewhop.training.data.dataset.dataset"
_TRAINING = *_SERVING, "fewhop.training.pipeline.refresh"


class Fork:
    """`python ARGUMENTS`, with the part of Popen that tests use. They are `-m MODULE` or a script.

    `stdout` and `stderr` are files to append to. Without `torch`, it starts with none imported.
    """

    def __init__(self, arguments, stdout, stderr, *, env=None, cwd=None, torch=False):
        self._ask, self.returncode = _parent(_TRAINING if torch else _SERVING), None
        outputs, env = (Path(stdout).absolute(), Path(stderr).absolute()), os.environ | (env or {})
        for path in outputs:
            path.touch()
        os.umask(umask := os.umask(0o022))  # there is no other way to read it
        cwd = Path(cwd or "").absolute()
        self.pid = self._ask((list(map(str, arguments)), outputs, env, cwd, umask))

    def poll(self):
        if self.returncode is None:
            self.returncode = self._ask(self.pid)
        return self.returncode

    def wait(self, timeout=600):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            assert time.monotonic() < deadline, "the process did not end"
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


@cache
def _parent(modules):
    """Start a process that imports `modules` and ends with ours. Returns a way to ask it."""
    (ours, theirs), lock = Pipe(), threading.Lock()
    command = [sys.executable, "-P", __file__, str(theirs.fileno()), *modules]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with theirs:
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **quiet)

    def ask(request):
        with lock:
            assert process.poll() is None, "the parent of forks has ended"
            ours.send(request)
            return ours.recv()

    return ask


def _serve(connection):
    """Answer a pid with its exit status, and any other request with a fork. Only a fork returns."""
    while True:
        try:
            request = connection.recv()
        except (EOFError, KeyboardInterrupt):
            os._exit(0)
        if isinstance(request, int):
            ended, status = os.waitpid(request, os.WNOHANG)
            connection.send(os.waitstatus_to_exitcode(status) if ended else None)
        elif not os.fork():
            os.setsid()
            connection.send(os.getpid())  # only now, so that its group can be killed
            connection.close()
            return request


def _run(arguments, outputs, env, cwd, umask):
    for number, path in enumerate(outputs, 1):
        with path.open("a") as output:
            os.dup2(output.fileno(), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    os.umask(umask)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        sys.path.insert(0, str(cwd))
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, str(Path(arguments[0]).absolute().parent))
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[2:]:
        import_module(name)
    import_module(
        "numba.core.registry"
    ).cpu_target.target_context.refresh()  # as a first kernel does
    gc.freeze()
    gc.enable()
    _run(*_serve(Connection(int(sys.argv[1]))))
