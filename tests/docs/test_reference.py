"""The reference says what the code does. Pages that are not generated are checked against it."""

import re
import runpy
import shutil
import tomllib
from pathlib import Path

import pytest

from fewhop.follow.metrics import FollowerMetrics
from fewhop.follow.status import Status
from fewhop.service import limits
from fewhop.service.http.replies import _STATUSES
from fewhop.training.settings import Section, Settings
from support.apps import App

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs/reference"


@pytest.fixture(scope="module")
def generator():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts")
        return runpy.run_path(str(ROOT / "scripts/reference.py"))


@pytest.fixture
def app(tmp_path):
    with App(shutil.copytree(ROOT / "tests/stored/format-1/model", tmp_path / "model")) as app:
        yield app


def page(name):
    return (REFERENCE / name).read_text()


def test_generated_pages_are_up_to_date(generator):
    written = {path.name: path.read_text() for path in generator["FOLDER"].iterdir()}
    assert written == generator["pages"](), "Run: make docs"


def test_generator_finds_every_route_of_a_real_service(generator, app):
    paths = app.get("/openapi.json")["paths"]
    served = {(path, method) for path in paths for method in paths[path]}
    assert {(path, method) for path, method, _ in generator["operations"]()} == served


def test_python_reference_has_every_name_that_the_manual_imports_or_calls():
    manual = "".join(path.read_text() for path in (ROOT / "docs/guides").glob("*.md"))
    imports = re.findall(r"^from fewhop\S* import (.*)", manual, re.MULTILINE)
    names = {name for line in imports for name in line.split(", ")}
    for owner, method in re.findall(r"\b(Dataset|[Pp]redictor|client)\.(\w+)\(", manual):
        names.add(f"{owner.capitalize()}.{method}")
    assert {"Client", "Client.change", "Dataset.from_graph", "train"} <= names
    assert names <= set(re.findall(r"^###+ (.*)", page("generated/python.md"), re.MULTILINE))


def test_python_reference_shows_nothing_of_how_a_graph_is_held():
    assert not re.findall(r"\b(?:Snapshot|GraphView|Seeds|Array)\b", page("generated/python.md"))


def test_python_reference_lists_the_options_that_a_signature_does_not():
    assert "| `top_k` | `5` |" in page("generated/python.md")
    assert "| `max_queue` | `int` | `256` |" in page("generated/python.md")


def test_every_metric_is_listed(app):
    app.http.get("/metrics")
    followers = FollowerMetrics(Status(), "kafka", ()).collect()
    families = *app.dispatcher.metrics._registry.collect(), *followers
    served = {
        family.name + "_total" * (family.type == "counter")
        for family in families
        if family.name.startswith("fewhop_")
    }
    assert set(re.findall(r"^\| `(fewhop_\w+)`", page("metrics.md"), re.MULTILINE)) == served


def test_every_error_code_is_listed_with_its_status():
    rows = re.findall(r"^\| (\d+) \| `(\w+)`", page("errors.md"), re.MULTILINE)
    assert {code: int(status) for status, code in rows if status != "503"} == _STATUSES


def test_every_limit_on_a_request_is_listed():
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            shown = f"{value >> 20} MiB" if name.endswith("_BYTES") else f"{value:,}"
            assert f"| {shown} " in page("limits.md"), name


def test_every_setting_is_listed_with_its_default():
    parts = dict(part.split("\n", 1) for part in page("settings.md").split("\n## "))
    shared = set(re.findall(r"`(\w+)`", parts["Every model"]))
    sections = {f"`[{name}]`": each for name, each in Settings() if isinstance(each, Section)}
    for heading, section in {"Top level": Settings(), **sections}.items():
        rows = re.findall(r"^\| `(\w+)` \| (?:`(.*?)` )?\|", parts[heading], re.MULTILINE)
        listed = {name: tomllib.loads(f"x = {text}")["x"] if text else None for name, text in rows}
        defaults = {
            name: value
            for name, value in section.model_dump(mode="json").items()
            if not isinstance(getattr(section, name), Section) and name not in shared
        }
        assert listed == defaults, heading
