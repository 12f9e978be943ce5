"""What cannot be followed is refused before anything is changed, with what to do about it."""

import re

import pytest

from fewhop.core.errors import FewhopError
from support.commands import run
from support.following import SHOP_GRAPH, write_graph
from support.postgres import PASSWORD, USER, running_postgres
from support.processes import fewhop


def refusal(shop, **options):
    with pytest.raises(FewhopError) as caught, shop.following(**options):
        pass
    assert PASSWORD not in str(caught.value)
    assert not shop.execute("SELECT 1 FROM pg_replication_slots")
    return str(caught.value)


def test_all_that_is_wrong_with_the_tables_is_said_at_once_and_its_advice_works(shop):
    shop.execute(
        "ALTER TABLE visits REPLICA IDENTITY DEFAULT;"
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (placed)"
    )
    advice = re.findall(r"Run: (.*;)", refusal(shop))
    assert len(advice) == 2
    shop.execute("DELETE FROM visits WHERE customer_id = 1")  # A publication would forbid this.
    shop.execute("".join(advice))
    with shop.following():
        shop.execute("UPDATE orders SET id = id + 1000 WHERE id < 5")
        shop.wait_until_equal()


def test_a_table_that_is_published_already_is_only_warned_of(shop, log):
    with shop.following():
        pass
    shop.execute("ALTER TABLE visits REPLICA IDENTITY DEFAULT")  # A new partition starts so.
    with shop.following():
        shop.execute("INSERT INTO visits VALUES (1, now(), 'home', 1)")
        shop.wait_until_equal()
    assert "each such write fails" in log.text


def test_tables_whose_log_would_mislead_are_refused_unless_they_are_skipped(shop):
    shop.execute(
        "ALTER TABLE visits SET UNLOGGED; ALTER TABLE orders DROP amount,"
        "ADD amount int GENERATED ALWAYS AS (id) STORED; CREATE VIEW recent AS TABLE orders"
    )
    said = refusal(shop)
    assert "visits is unlogged" in said
    assert 'generated columns, such as "amount"' in said
    for source, words in (
        ('"recent"', "orders comes from a view"),
        ('"SELECT * FROM orders"', "orders comes from a SELECT"),
        ('"orders"\nuntil = "placed"', "a line for each version"),
    ):
        sections = SHOP_GRAPH.replace('from = "orders"', f"from = {source}")
        write_graph(shop.database, shop.graph, sections)
        assert words in refusal(shop)
    with shop.following(skipped=["orders", "visits"]):
        shop.execute("INSERT INTO customers VALUES (77, now())")
        shop.wait_for(lambda view: view.has_row("77", "customers"))


def test_a_role_is_told_what_it_lacks_and_needs_to_own_nothing(shop):
    shop.execute(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
    try:
        shop.graph.write_text(shop.graph.read_text().replace(f"//{USER}:", "//reader:"))
        for _ in ("The role's rights", "The publication"):
            shop.execute("".join(re.findall(r"[Rr]un: (.*;)", refusal(shop))))
        with shop.following():
            shop.execute("DELETE FROM orders WHERE id < 9")
            shop.wait_until_equal()
        shop.execute("SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots")
        shop.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        shop.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
        assert "Policies hide rows" in refusal(shop)
    finally:
        shop.execute("DROP OWNED BY reader; DROP ROLE reader")


def test_a_database_that_lacks_most_rows_is_not_believed_without_resync(shop):
    shop.execute("TRUNCATE visits; UPDATE orders SET amount = 1")
    assert "lacks 150 of the 150 rows" in refusal(shop)
    assert shop.replica.store.head().position.version == 0
    with shop.following(resync=True):
        shop.wait_for(lambda view: view.size[0] == 120)


def test_the_command_says_which_settings_to_change(shop):
    with running_postgres(wal_level="replica", max_replication_slots=0) as server:
        server.execute("CREATE TABLE customers (id int PRIMARY KEY, joined timestamptz)")
        write_graph(server, shop.graph)
        skipped = [word for name in ("orders", "visits", "churn") for word in ("--skip", name)]
        said = fewhop("follow", shop.folder.path, "--graph", shop.graph, *skipped, status=2).stderr
    assert "ALTER SYSTEM SET wal_level = logical;" in said
    assert "ALTER SYSTEM SET max_replication_slots = 10;" in said


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "Name one source"),
        (("--graph", "g.toml", "--kafka", "host"), "Name one source"),
        (("--kafka", "host"), "go together"),
        (("--kafka", "host", "--topic", "a=b", "--drop-slot"), "--drop-slot is for PostgreSQL"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, words, tmp_path):
    with pytest.raises(FewhopError, match=words):
        run("follow", tmp_path, *flags)
