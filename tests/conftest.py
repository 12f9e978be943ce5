import gc
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.fixtures import forget_stores, once
from support.graphs import QUICK, small_dataset
from support.processes import Redis, Server
from support.redis_groups import Cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("brief", settings.get_profile("seeded"), max_examples=15)
settings.load_profile("seeded")

gc.set_threshold(100_000)  # torch and Numba make millions of objects, and few of them are garbage
DATA_DIR = os.environ.get("FEWHOP_DATA_DIR")


def pytest_addoption(parser):
    parser.addoption("--trained", type=Path, help="a folder that keeps trained fixtures for reuse")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test reaches a store or a cache that the developer's shell names."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FEWHOP_")]:
            patch.delenv(name)
        patch.setenv("FEWHOP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def cache(_own_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWHOP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _folders_that_know_no_store():
    forget_stores()
    yield
    forget_stores()


@pytest.fixture(scope="session")
def data_dir():
    if not DATA_DIR:
        pytest.skip("FEWHOP_DATA_DIR does not name a folder of public graphs")
    return Path(DATA_DIR)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, pytestconfig):
    """A model folder that no test may change. Its ids run from acct-0000 to acct-0599."""

    def make(path):
        from fewhop.training import train

        train(small_dataset(), path, config=QUICK)

    return once(tmp_path_factory, pytestconfig, "model", make)


@pytest.fixture(scope="session")
def trained_on_text(tmp_path_factory, pytestconfig):
    """Like `trained`, on the graph of `support.texts`."""
    from support.texts import train_on_posts

    return once(tmp_path_factory, pytestconfig, "text", train_on_posts)


@pytest.fixture(scope="session")
def linked(tmp_path_factory, pytestconfig):
    """The same for `generate_payments(1500)`. Its accounts run from a1000 to a2499."""

    def make(path):
        from fewhop.training import Dataset, train
        from fewhop.training.data.sources.public.payments import generate_payments
        from support.linked import QUICK

        train(Dataset.from_graph(generate_payments(1500)), path, config=QUICK)

    return once(tmp_path_factory, pytestconfig, "linked", make)


@pytest.fixture(scope="session")
def three_tasks(tmp_path_factory, pytestconfig):
    """The same for the tasks of `support.tasks`. Its accounts run from a1000 to a1599."""
    from support.tasks import train_three_tasks

    return once(tmp_path_factory, pytestconfig, "tasks", train_three_tasks)


@pytest.fixture(scope="session")
def ranking(tmp_path_factory, pytestconfig):
    """The same for the ranking of `support.baskets`."""
    from support.baskets import train_ranking

    return once(tmp_path_factory, pytestconfig, "ranking", train_ranking)


@pytest.fixture
def folder(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "model"))


@pytest.fixture(scope="session")
def trained_numbers(tmp_path_factory, pytestconfig):
    """The same for a regression. Its ids run from shop-0000 to shop-1499."""

    def make(path):
        from fewhop.training import train
        from support.amounts import CONFIG, shops

        train(shops(), path, config=CONFIG)

    return once(tmp_path_factory, pytestconfig, "numbers", make)


@pytest.fixture
def numbers_folder(trained_numbers, tmp_path):
    return Path(shutil.copytree(trained_numbers, tmp_path / "model"))


@pytest.fixture(scope="session")
def service(trained, tmp_path_factory):
    """One server for the tests that write nothing."""
    place = tmp_path_factory.mktemp("service")
    with Server(place / "log", shutil.copytree(trained, place / "model")) as server:
        yield server.ready()


@pytest.fixture
def start_server(tmp_path):
    with ExitStack() as stack:
        started = []

        def start(*arguments, **options):
            log = tmp_path / f"server-{len(started)}.log"
            started.append(stack.enter_context(Server(log, *arguments, **options)))
            return started[-1]

        yield start


@pytest.fixture(scope="module")
def browser():
    """Chromium. Its headless shell comes first, since it builds no window around each page."""
    from playwright.sync_api import sync_playwright

    names = "chromium-headless-shell", "chromium", "chromium-browser"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-software-rasterizer"]
        yield playwright.chromium.launch(executable_path=path, args=options)


@pytest.fixture(scope="session")
def _redis_server():
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not installed")


@pytest.fixture(scope="session")
def shared_cluster(_redis_server, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """An empty Redis Cluster of three primaries."""
    return shared_cluster.emptied()


@pytest.fixture
def start_redis(_redis_server, tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *options: stack.enter_context(Redis(tmp_path_factory.mktemp("redis"), options))


@pytest.fixture
def redis(start_redis):
    return start_redis()


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    """An empty store of each kind. A test may ask for "cluster" too."""
    if request.param != "sqlite":
        return request.getfixturevalue(request.param).url
    return f"sqlite:///{tmp_path}/store.sqlite"
