import os

from fewhop.core.files import locked


def once(tmp_path_factory, config, name, make):
    """The path that `make` fills, once for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own
    place = (config.getoption("--trained") or shared / "trained") / name
    (place / "lock").mkdir(parents=True, exist_ok=True)
    with locked(place / "lock"):  # training locks `place` itself
        if not (path := place / "model").exists():
            make(path)
    return path
