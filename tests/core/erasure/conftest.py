import shutil
from pathlib import Path

import pytest

from support.fixtures import once
from support.private import CONFIG, customers, name_everything


@pytest.fixture(scope="session")
def trained_on_customers(tmp_path_factory, pytestconfig):
    def make(path):
        from fewhop.training import train

        train(customers(tmp_path_factory.mktemp("customers")), path, config=CONFIG)

    return once(tmp_path_factory, pytestconfig, "customers", make)


@pytest.fixture
def shop(trained_on_customers, tmp_path):
    name_everything(path := shutil.copytree(trained_on_customers, tmp_path / "shop"))
    return Path(path)


@pytest.fixture
def readable_redis(start_redis):
    """Compression would hide what a search is for."""
    return start_redis("--rdbcompression", "no")
