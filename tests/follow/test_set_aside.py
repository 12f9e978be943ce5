"""A bad row stops nothing and is not lost, and an erased id stays out."""

import json
import threading

import pytest

from fewhop.core.decisions.erasure import Erased
from fewhop.core.decisions.journal import Step
from fewhop.core.errors import FewhopError
from fewhop.core.replica.compaction import compact_now
from fewhop.core.replica.replay import stored_form
from fewhop.core.schema.times import now
from fewhop.follow import changes
from fewhop.follow.changes import ChangeMaker
from fewhop.follow.columns import AllColumns
from fewhop.follow.follower import Follower
from fewhop.follow.source import Event
from fewhop.follow.writes import writes_of
from support.commands import run
from support.following import SHOP, SHOP_GRAPH, cells


def listed(shop):
    return json.loads(run("set-aside", "list", shop.folder.path, "--json"))["rows"]


def wait_for_set_aside(shop, count):
    return shop.wait_for(lambda view: len(view.feeds["postgres"].set_aside) == count)


def test_bad_rows_are_set_aside_while_the_rest_of_their_transaction_is_written(shop, log):
    with shop.following() as follower:
        shop.execute(
            "INSERT INTO orders VALUES (201, 1, NULL, 1, 'open'), (202, 1, now(), 2, 'open');"
            "INSERT INTO visits VALUES (2, '2999-01-01Z', 'secret page', 1), (2, now(), 'home', 1)"
        )
        assert wait_for_set_aside(shop, 2).has_row("202", "orders")
    compact_now(shop.replica, force=True)
    order, visit = listed(shop)
    assert (order["table"], order["cells"]["id"]) == ("orders", 201)
    assert order["reason"] == 'column "placed" is missing.'
    assert "still to come" in visit["reason"]
    assert follower.status.set_aside == 2
    assert follower.status.rows["visits", "set_aside"] == 1
    assert "set aside" in log.text
    assert "2999" not in log.text
    assert "secret page" in run("set-aside", "list", shop.folder.path)

    assert "Written: 0. Still set aside: 2." in run("set-aside", "retry", shop.folder.path)
    assert [row["number"] for row in listed(shop)] == [order["number"], visit["number"]]
    with pytest.raises(FewhopError, match="has the number 9"):
        run("set-aside", "discard", shop.folder.path, 9)
    run("set-aside", "discard", shop.folder.path, order["number"])
    assert [row["cells"] for row in listed(shop)] == [visit["cells"]]


def test_a_row_that_is_mended_or_deleted_in_its_source_is_set_aside_no_longer(shop):
    bad = (
        "INSERT INTO orders VALUES (201, 1, NULL, 1, 'open'), (202, 1, NULL, 2, 'open');"
        "INSERT INTO visits VALUES (2, NULL, 'home', 1), (2, NULL, 'home', 1),"
        "(3, NULL, 'cart', 1);"
    )
    mended = (
        "UPDATE orders SET placed = now() WHERE id = 201; DELETE FROM orders WHERE id > 201;"
        "DELETE FROM visits WHERE at IS NULL AND page = 'cart';"
        "UPDATE visits SET at = now() WHERE at IS NULL;"
    )
    shop.execute(bad)
    with shop.following():
        wait_for_set_aside(shop, 5)
        shop.execute(mended)
        wait_for_set_aside(shop, 0)
        shop.execute(f"DELETE FROM orders WHERE id > 200; {bad} {mended}")
        shop.wait_until_equal()
    assert listed(shop) == []


def test_a_label_of_a_new_class_can_be_sent_again(followed):
    statements = SHOP.replace("churned boolean", "churned text").replace("%(size)s", "30")
    shop = followed(statements.replace("%%", "%"), SHOP_GRAPH)
    with shop.following():
        shop.execute("INSERT INTO outcomes VALUES (1, now(), 'maybe')")
        wait_for_set_aside(shop, 1)
        assert "retry with --extend" in listed(shop)[0]["reason"]
        done = run("set-aside", "retry", shop.folder.path, "--extend")
        assert done == "Written: 1. Still set aside: 0.\n"
        shop.execute("INSERT INTO outcomes VALUES (2, now(), 'maybe')")
        shop.wait_until_equal()


def test_past_the_limit_bad_rows_stay_in_their_source(shop, monkeypatch):
    monkeypatch.setattr(changes, "MAX_SET_ASIDE", 1)
    with shop.following():
        pass
    shop.execute("INSERT INTO visits VALUES (2, NULL, 'home', 1), (3, NULL, 'home', 1)")
    with pytest.raises(FewhopError, match="stay in their source"):
        Follower(shop.replica, shop.source()).run(threading.Event())
    monkeypatch.setattr(changes, "MAX_SET_ASIDE", 2)
    with shop.following():
        wait_for_set_aside(shop, 2)


def test_an_erasure_covers_the_rows_set_aside_and_later_rows_of_its_id_are_dropped(shop):
    with shop.following() as follower:
        shop.execute("INSERT INTO visits VALUES (7, NULL, 'zorro', 1), (8, NULL, 'other', 1)")
        wait_for_set_aside(shop, 2)
        run("erase", shop.folder.path, "7")
        shop.execute(
            "UPDATE customers SET tier = 'zorro' WHERE id = 7;"
            "INSERT INTO visits VALUES (7, now(), 'zorro', 1), (7, NULL, 'zorro', 1);"
            "INSERT INTO outcomes VALUES (7, now(), true);"
            "INSERT INTO orders VALUES (300, 7, now(), 5, 'open')"
        )
        view = shop.wait_for(lambda view: view.has_row("300", "orders"))
    assert cells(view, "orders", "300")["customer_id"] is None
    assert sum(n for (_, outcome), n in follower.status.rows.items() if outcome == "erased") == 4
    with shop.following(resync=True):
        assert [row["cells"]["page"] for row in listed(shop)] == ["other"]
    files = [path for path in shop.folder.path.rglob("*") if path.is_file()]
    assert not any(b"zorro" in path.read_bytes() for path in files)


def test_an_erasure_finds_its_id_in_an_unreadable_message_and_in_a_decision_log(shop):
    view = shop.replica.view
    columns = AllColumns(view.schema, pass_over=print)
    events = [
        Event("visits", None, {"message": text}, now(), problem="It is no JSON.")
        for text in ('{"customer_id": "zorro de la vega", "pa', "customer_id=ann;page=home")
    ]
    made = ChangeMaker(view, columns, "topic").make(writes_of(events, view, columns), {"at": 1})
    for erased, left in (("zorro de la vega", "ann"), ("ann", "zorro")):
        key = view.schema.tables["customers"].key(erased)
        (row,) = made.view.erase([key]).feeds["topic"].set_aside
        assert left in row.cells["message"]
        body = (
            Erased(frozenset([key]), view.schema).step(Step("", "", stored_form(made.change))).body
        )
        assert left.encode() in body
        assert erased.encode() not in body
