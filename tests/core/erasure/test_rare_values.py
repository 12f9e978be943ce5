import json

import pytest

from fewhop.core import Predictor
from fewhop.core.errors import quoted
from fewhop.core.graph.census import Census
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.redaction import discreet
from fewhop.core.schema import additions
from support.apps import App
from support.commands import run
from support.graphs import Plain
from support.private import ANN, CLUBS, HERS, STRANGER, erase, traces
from support.replicas import compact, replica_of, write


def test_new_release_names_no_rare_value_and_still_reads_it(trained_on_customers, shop):
    releases = trained_on_customers / "releases"
    assert traces([ANN, STRANGER, *HERS.values(), *CLUBS], releases) == set()
    assert traces(["common.example"], releases)
    report = ModelFolder(trained_on_customers).current().report()
    assert any("such as (withheld)" in warning for warning in report.warnings)
    assert report.mlp.test > 0.9  # by the club alone

    asked = [ANN, "c001", *({"features": {"club": club}} for club in CLUBS[:4])]
    asked += {"features": {"tags": [HERS["tags"]]}}, {"features": {"tags": None}}
    with Predictor.open(trained_on_customers) as hashed, Predictor.open(shop) as named:
        ours, theirs = (each.predict(asked, "genn") for each in (hashed, named))
    assert (ours.predictions, ours.warnings) == (theirs.predictions, [])
    assert len({str(each.scores) for each in ours.predictions}) == len(asked)


def test_release_shows_callers_no_alias(shop):
    erase(shop, None, ANN)
    with App(shop) as app:
        shown = json.dumps(app.get("/v1/models")["schema"])
    assert ("hash:" in shown, "usual.example" in shown) == (False, True)


def test_compaction_drops_categories_and_classes_that_no_node_has(shop):
    replica = replica_of(shop)
    node = {"id": "new", "features": {"mail": "z.example"}, "label": "z"}
    write(replica, upsert_nodes=[node], extend=True)
    write(replica, remove_nodes=[ANN])
    before = Plain.of(replica.view)
    compact(replica)
    view = replica_of(shop).view
    assert Plain.of(view) == before
    assert view.classes == ("bad", "ok", "z")
    mails = "common.example", "usual.example", "z.example"
    assert view.feature_schema.fields["mail"].first.categories == mails


def test_replica_follows_a_change_that_only_a_compaction_made_room_for(shop, monkeypatch):
    monkeypatch.setattr(additions, "MAX_CATEGORIES", 3)
    write(writer := replica_of(shop), remove_nodes=[ANN])
    behind = replica_of(shop)
    compact(writer)
    write(replica_of(shop), upsert_nodes=[{"id": "new", "features": {"mail": "z.example"}}])
    behind.sync()
    assert behind.view.features(behind.view.row("new"))["mail"] == "z.example"
    assert (behind.health.state, behind.health.resets) == ("ok", 0)


@pytest.mark.parametrize(
    "warning",
    [
        'a.csv, column "mail": {} has a no-break space.',
        'left out "a", "b". It has 2 ids, such as {}, "usual".',
        '{} is new. If "NA" means none, or "usual" with ";"',
        'Add kind="regression" or dates = "ymd" under [t]. If it is no label, add missing={}.',
        f'a.csv, column {quoted("long " * 30)}: {{}} is a class, and so is "usual".',
    ],
)
@pytest.mark.parametrize(
    "cell", ["plain", 'kind="plain"', 'has "quotes" \\', "long " * 30, 'long "q" ' * 30]
)
def test_warning_keeps_all_but_the_cells_that_it_quotes(warning, cell):
    found = discreet(warning.format(quoted(cell)), Census(frozenset({"usual"})))
    assert found == warning.format("(withheld)")
    assert discreet(found, Census(frozenset({"usual"}))) == found


def test_compaction_after_an_import_drops_the_categories_that_no_node_has(shop, tmp_path, cache):
    secret = {"id": "c001", "features": {"tax_no": "TAX-0815"}}
    write(replica_of(shop), upsert_nodes=[secret], extend=True)
    data = run("graph", "export", shop, "--out", tmp_path / "export").split()[-4:]
    run("graph", "import", shop, *data, "--replace", "--ignore", "tax_no")
    run("graph", "compact", shop)
    assert traces(["TAX-0815"], shop, cache) == set()
