import os

from fewhop.core.files import locked


def once(tmp_path_factory, config, name, make):
    """The path that `make` fills, once for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own
    place = (config.getoption("--trained") or shared / "trained") / name
    place.mkdir(parents=True, exist_ok=True)
    with locked(place):
        if not (path := place / "model").exists():
            make(path)
    return path
