import os
import shutil

from fewhop.core.files import locked

_COPIES = []


def once(tmp_path_factory, config, name, make):
    """This process's copy of the folder that `make` fills, once for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own
    place = (config.getoption("--trained") or shared / "trained") / name
    (place / "lock").mkdir(parents=True, exist_ok=True)
    with locked(place / "lock"):  # training locks `place` itself
        if not (path := place / "model").exists():
            make(path)
    _COPIES.append(shutil.copytree(path, tmp_path_factory.mktemp(name) / "model"))
    return _COPIES[-1]


def forget_stores():
    """A model folder remembers its stores, and each test brings new ones."""
    for folder in _COPIES:
        (folder / "stores.json").unlink(missing_ok=True)
