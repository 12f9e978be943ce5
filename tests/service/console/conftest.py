import re
import shutil

import pytest

from support.processes import Server

OUTSIDE = re.compile(r"^(?!http://127\.0\.0\.1:)")


@pytest.fixture
def page(browser):
    """A page that fails the test if a script raises, breaks the policy or asks another host."""
    page, faults = browser.new_page(reduced_motion="reduce"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda m: "Failed to load resource" in m.text or faults.append(m.text))
    page.route(OUTSIDE, lambda route: faults.append(route.request.url) or route.abort())
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.close()
    assert not faults


@pytest.fixture(scope="session")
def writable(trained, tmp_path_factory):
    """One server for the tests that store, each on nodes of its own."""
    place = tmp_path_factory.mktemp("writable")
    with Server(place / "log", shutil.copytree(trained, place / "model")) as server:
        yield server.ready()


@pytest.fixture(scope="session")
def server(linked, tmp_path_factory):
    """The same for linked tables. Each test writes only to accounts of its own."""
    place = tmp_path_factory.mktemp("rows")
    with Server(place / "log", shutil.copytree(linked, place / "model")) as server:
        yield server.ready()
