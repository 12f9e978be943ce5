"""What happens to rows in PostgreSQL happens to them in the live graph."""

from fewhop.core.schema.times import parse_time
from fewhop.follow import follower as follower_module
from fewhop.follow.postgres import source as source_module
from support.following import (
    COPIED,
    TIMELESS,
    TIMELESS_GRAPH,
    cells,
    contents,
    read_afresh,
    write_many,
)
from support.processes import eventually


def test_nothing_is_missed_before_the_first_start_while_it_runs_or_between_two_runs(shop, log):
    write_many(shop.database, 40, seed=1)
    with shop.following():
        shop.wait_until_equal()
        write_many(shop.database, 60, seed=2)
        shop.wait_until_equal()
    write_many(shop.database, 150, seed=3)
    with shop.following() as follower:
        shop.wait_until_equal()
    assert log.text.count(COPIED) == 1
    assert follower.status.changes < 20
    assert follower.status.set_aside == 0


def test_tables_that_have_not_changed_since_training_write_no_row(shop):
    with shop.following() as follower:
        assert not follower.status.rows


def test_a_backlog_keeps_the_time_of_each_commit(shop):
    with shop.following():
        pass
    moments = []
    for statement in (
        "UPDATE orders SET state = 'first' WHERE id = 1; DELETE FROM visits WHERE customer_id = 1",
        "DELETE FROM orders WHERE id = 1; DELETE FROM visits WHERE customer_id = 2",
        "INSERT INTO orders VALUES (1, 1, '2024-05-01Z', NULL, 'second')",
        "UPDATE orders SET state = 'third' WHERE id = 1",
    ):
        shop.execute(statement)
        moments.append(parse_time(shop.execute("SELECT to_json(clock_timestamp())")[0][0]))
    with shop.following() as follower:
        shop.wait_until_equal()
    view = shop.replica.view
    assert follower.status.changes < len(moments)
    states = [cells(view, "orders", "1", at).get("state") for at in moments]
    assert states == ["first", None, "second", "third"]
    (link,) = view.schema.links_out_of("visits")
    second = view.node("2", "customers")
    assert [view.as_of(at).count(second, link) for at in moments[:2]] == [5, 0]


def test_a_large_value_that_did_not_change_stays_even_under_a_new_key(shop):
    with shop.following():
        shop.execute("UPDATE customers SET tier = 'top' WHERE id = 2")
        shop.execute("UPDATE customers SET id = 99 WHERE id = 5")
        shop.execute(
            "INSERT INTO customers VALUES (97, now(), 'new', 1, repeat('long ', 900));"
            "UPDATE customers SET id = 98 WHERE id = 97"
        )
        shop.wait_until_equal()
    view = shop.replica.view
    assert all(len(cells(view, "customers", each)["notes"]) > 3000 for each in ("2", "98", "99"))
    assert not view.has_row("5", "customers")


def test_a_transaction_is_one_change_up_to_the_limit_and_is_resumed_inside_past_it(
    shop, monkeypatch
):
    monkeypatch.setattr(follower_module, "MAX_EVENTS", 50)
    insert = "INSERT INTO visits SELECT 1, now(), 'home', 1 FROM generate_series(1, %s)"
    with shop.following():
        pass
    for count in (30, 50, 120):
        shop.execute(insert, [count])
    sizes, confirm = [], source_module.PostgresSource.confirm

    def confirm_and_start_again(source, position):
        confirm(source, position)
        shop.replica.sync()
        sizes.append(shop.replica.view.size[0])
        raise follower_module.FewhopError("It has gone.", "source_away")

    monkeypatch.setattr(source_module.PostgresSource, "confirm", confirm_and_start_again)
    first = shop.replica.view.size[0]
    with shop.following():
        eventually(lambda: len(sizes) >= 5)
    assert [size - first for size in sizes[:5]] == [30, 80, 130, 180, 200]
    shop.wait_until_equal()


def test_a_truncate_and_a_reload_write_only_what_differs(shop):
    with shop.following() as follower:
        shop.execute(
            "CREATE TEMP TABLE kept AS SELECT * FROM visits WHERE customer_id > 20;"
            "TRUNCATE visits; INSERT INTO visits TABLE kept;"
            "DELETE FROM outcomes WHERE customer_id > 20"
        )
        shop.wait_until_equal()
    assert follower.status.rows == {("visits", "removed"): 100, ("churn", "removed"): 10}


def test_a_log_whose_deletes_have_only_its_key_is_compared_afresh(shop, log):
    shop.execute("ALTER TABLE visits REPLICA IDENTITY DEFAULT, ADD PRIMARY KEY (customer_id, at)")
    with shop.following():
        shop.execute("DELETE FROM visits WHERE customer_id = 3")
        shop.wait_until_equal()
    assert "ALTER TABLE visits REPLICA IDENTITY FULL" in log.text


def test_partitions_are_followed_as_they_come_and_go(shop, log, monkeypatch):
    monkeypatch.setattr(source_module, "CHECK_SECONDS", 0.05)
    shop.execute(
        """
        ALTER TABLE orders RENAME TO old;
        CREATE TABLE orders (LIKE old, PRIMARY KEY (id, placed)) PARTITION BY RANGE (placed);
        CREATE TABLE spring PARTITION OF orders FOR VALUES FROM (MINVALUE) TO ('2024-06-01');
        CREATE TABLE summer (state text, amount numeric(10, 2), placed timestamptz NOT NULL,
            customer_id int, id bigint NOT NULL);
        ALTER TABLE orders ATTACH PARTITION summer FOR VALUES FROM ('2024-06-01') TO ('2025-01-01');
        INSERT INTO orders TABLE old
        """
    )

    def layout(view):
        return view.feeds["postgres"].position["layout"]

    with shop.following():
        shop.execute("UPDATE orders SET placed = '2024-08-01Z' WHERE id < 20")
        shop.wait_until_equal()
        before = layout(shop.replica.view)
        shop.execute("CREATE TABLE later PARTITION OF orders DEFAULT")
        shop.wait_for(lambda view: layout(view) != before)
        shop.execute("INSERT INTO orders VALUES (500, 1, now(), 1, 'open')")
        shop.wait_until_equal()
        assert log.text.count(COPIED) == 1
        shop.execute("DROP TABLE spring")
        shop.wait_until_equal()
        shop.execute("TRUNCATE later")
        shop.wait_until_equal()


def test_a_column_that_the_graph_lacks_is_reported_once_and_an_ignored_one_never(shop, log):
    with shop.following():
        shop.execute("ALTER TABLE customers ADD shoe_size int")
        for size in (41, 42):
            shop.execute("UPDATE customers SET shoe_size = %s, credit = %s", [size, size])
            shop.wait_for(lambda view: cells(view, "customers", "1")["credit"] == size)  # noqa: B023
    assert log.text.count('no column "shoe_size"') == 1
    assert "email" not in log.text
    stored = b"".join(entry.body for entry in shop.replica.store.changes(0))
    assert b"credit" in stored
    assert b"shoe_size" not in stored
    assert b"example.com" not in stored


TYPES = """
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE DOMAIN price AS numeric(8, 3);
CREATE TABLE things (
    id numeric(30, 2) PRIMARY KEY, "Made" timestamp, is_odd boolean, small real, big float8,
    cost price, cash money, wait interval, day date, seen timestamptz, code char(6), mood mood,
    tags text[], grid int[], doc jsonb, token bytea, word bytea, shop_id int, address inet,
    clock time, sold boolean
);
CREATE TABLE lines (thing numeric, line int, count int, PRIMARY KEY (thing, line));
CREATE FUNCTION add(first int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO things SELECT 1e20 + n, '2024-01-01'::timestamp + n * interval '1.5 hours',
        n % 2 = 1, nullif(n, 7) / 7.0, CASE WHEN n % 9 = 0 THEN 'NaN' ELSE n / 3e9::float8 END,
        n * 1.125, (n * -1234.5)::numeric::money, n * interval '5 months -3 days 1.25 seconds',
        CASE WHEN n % 5 = 0 THEN 'infinity' ELSE '2020-01-01'::date + n END,
        '2023-01-01 10:00+05'::timestamptz + n * interval '1 day', 'c' || n % 3,
        (ARRAY['calm', 'wild'])[n % 2 + 1]::mood, ARRAY['a, "b"', 'NULLS', 'x\\' || n % 2],
        ARRAY[[n, 0], [-n, n % 4]], jsonb_build_array('k', 'v' || n % 2), int4send(n % 3 + 900),
        convert_to('word' || n % 2, 'UTF8'), n % 4, ('10.0.0.' || n % 3)::inet,
        '10:00'::time + n % 2 * interval '1.5 s', nullif(n % 3, 2) = 1
    FROM generate_series(first, first + 29) n;
    INSERT INTO lines SELECT 1e20 + n, line, n FROM generate_series(first, first + 29) n,
        generate_series(1, 2) line
$$;
SELECT add(1)
"""
TYPES_GRAPH = """
[tables.things]
from = "things"
id = "id"
time = "made"

[tables.lines]
from = "lines"
id = ["thing", "line"]
time = "thing"
links.thing = "things"

[tasks.sold]
table = "things"
label = "sold"
known_after = "1d"
"""


def test_each_type_is_read_as_training_reads_it(followed, log):
    things = followed(TYPES, TYPES_GRAPH)
    assert len(things.replica.view.schema.tables["things"].features.fields) == 18
    with things.following() as follower:
        assert not follower.status.rows
        things.execute("SELECT add(31); UPDATE things SET sold = NOT sold WHERE shop_id = 1")
        things.execute(
            "DELETE FROM lines WHERE count < 4; UPDATE lines SET line = 3 WHERE line = 2"
        )
        things.wait_until_equal()
    things.execute("UPDATE things SET sold = nullif(shop_id, 0) = 2")
    with things.following(resync=True):
        things.wait_until_equal()
    assert "passed over" not in log.text


def test_a_graph_without_times_is_followed_too(followed):
    users = followed(TIMELESS, TIMELESS_GRAPH)
    users.execute("UPDATE users SET age = NULL, is_bot = true WHERE id < 4")
    with users.following() as follower:
        assert follower.status.rows == {("users", "upserted"): 3}
    users.execute("DELETE FROM users WHERE id IN (1, 2); DELETE FROM likes WHERE fan = 9")
    users.execute("INSERT INTO users VALUES (2, 50, false), (40, 1, NULL)")
    users.execute("INSERT INTO likes VALUES (40, 2), (40, 2)")
    with users.following():
        users.wait_until_equal()
    assert sum(contents(read_afresh(users.graph)).values()) == 30 + 60 + 29
