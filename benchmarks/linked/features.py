"""The features that someone who knows each of the public tables would write."""

import pandas as pd

from linked.point_in_time import Database, Summary, activity, recent_means, rolling, summarised


def f1(database: Database) -> pd.DataFrame:
    """The form of the driver, of the team and of the whole field, and the place in the season."""
    database.execute("""
        CREATE TABLE outcomes AS SELECT *,
            statusId <> 1 AS dnf, position IS NULL AS retired,
            statusId <> 1 AND position IS NOT NULL AS lapped, statusId IN (3, 4, 20) AS crashed,
            laps / nullif(max(laps) OVER race, 0) AS distance,
            milliseconds / min(milliseconds) OVER race AS gap,
            positionOrder / count(*) OVER race AS place, nullif(grid, 0) AS start,
            positionOrder - avg(positionOrder) OVER (PARTITION BY raceId, constructorId) AS behind
        FROM results WINDOW race AS (PARTITION BY raceId);
        CREATE TABLE starters AS SELECT e.*, 0 AS everyone, arg_max(constructorId, r.t) AS team
        FROM examples e LEFT JOIN results r ON r.driverId = e.id AND r.t <= e.t GROUP BY ALL
    """)
    form = "dnf", "retired", "lapped", "positionOrder", "position", "start", "points > 0"
    finer = "crashed", "distance", "gap", "place", "behind", "rank", "points"
    season = [f"{f}(positionOrder) FILTER (WHERE age <= 365)" for f in ("min", "median", "stddev")]
    standing = ["min(age)", *recent_means(["position", "points", "wins"], 0, 0.9)]
    races = """SELECT 0 AS id, t, avg(dnf::INT) AS dnf, avg(retired::INT) AS retired,
        count(*) AS cars FROM outcomes GROUP BY t"""
    last_year = [f"count(*) FILTER (WHERE age BETWEEN {365 - d} AND 365)" for d in (30, 60)]
    summaries = [
        Summary(
            "SELECT driverId AS id, * FROM outcomes",
            [
                *activity(30, 90, 365, 1_095),
                *season,
                *recent_means(form, 0, 0.6, 0.85, 0.96),
                *recent_means(finer, 0.6, 0.9),
            ],
        ),
        Summary(
            "SELECT constructorId AS id, * FROM outcomes",
            [*activity(60, 365), *recent_means(form, 0, 0.8, 0.96)],
            by="team",
        ),
        Summary(
            "SELECT driverId AS id, * FROM qualifying",
            ["min(age)", *recent_means(["position"], 0, 0.6, 0.9)],
        ),
        Summary("SELECT driverId AS id, * FROM standings", standing),
        Summary("SELECT constructorId AS id, * FROM constructor_standings", standing, by="team"),
        Summary(
            races,
            ["min(age)", *last_year, *recent_means(["dnf", "retired", "cars"], 0.5, 0.93)],
            by="everyone",
        ),
        Summary("FROM labels", [*activity(365), *recent_means(["target"], 0, 0.6, 0.9)]),
    ]
    own = """SELECT t - epoch(dob) / 86400 AS age, t % 365.25 AS day
        FROM examples JOIN drivers ON driverId = id ORDER BY n"""
    return summarised(database, summaries, "starters").join(database.sql(own).df())


def bitcoin_otc(database: Database) -> pd.DataFrame:
    """The ratings that a user gave and got, and how those on the other side stand by then."""
    ratings = [
        *activity(1, 3, 7, 14, 30, 90, 365),
        *recent_means(["rating", "rating < 0"], 0, 0.7, 0.95),
        "min(rating)", "max(rating)", "sum(rating)", "stddev(rating)",
        "min(age) FILTER (WHERE rating < 0)",
        "min(age) FILTER (WHERE rating <= -5)",
        *(
            f"count(age) FILTER (WHERE rating <= {worst} AND age <= {days})"
            for worst in (-1, -5) for days in (7, 30, 10_000)
        ),
    ]  # fmt: skip
    database.execute("""
        CREATE TABLE standing AS SELECT target AS id, day, count(*) AS got, avg(rating) AS mean,
            avg((rating <= -5)::INT) AS distrust, day - min(t) AS tenure,
            count(*) FILTER (WHERE day - t <= 30) AS lately,
            count(*) FILTER (WHERE day - t <= 60 AND rating <= -5) AS flagged
        FROM (SELECT DISTINCT t AS day FROM examples) JOIN ratings ON t <= day GROUP BY target, day;
        CREATE TABLE asked AS SELECT *, (id, t) AS moment, 0 AS everyone FROM examples
    """)
    others = [
        *recent_means(["ln(got)", "mean", "distrust", "tenure"], 0.6, 0.95),
        *recent_means(["lately", "flagged > 0"], 0.6, 0.95),
        "max(distrust)", "min(mean)", "min(tenure)", "sum(flagged) FILTER (WHERE age <= 30)",
    ]  # fmt: skip
    summaries = [Summary("FROM labels", [*activity(), *recent_means(["target"], 0, 0.8)])]
    for own, other in (("target", "source"), ("source", "target")):
        around = f"""SELECT (r.{own}, day) AS id, r.t, s.* EXCLUDE (id)
            FROM ratings r JOIN standing s ON s.id = r.{other} AND r.t <= day"""
        summaries += (
            Summary(f"SELECT {own} AS id, t, rating FROM ratings", ratings),
            Summary(around, others, by="moment"),
        )
    return summarised(database, summaries, "asked")


_POSTS = "SELECT OwnerUserId AS id, t, PostTypeId AS kind FROM posts"
_COMMENTS = "SELECT UserId AS id, t, 0 AS kind FROM comments"
_VOTES = "SELECT UserId AS id, t, -1 AS kind FROM votes"
_DECAYED = [f"sum(exp(-age / {days}))" for days in (7.0, 30.0, 120.0)]


def _on_own_posts(table: str, link: str, kind: str) -> str:
    return f"""SELECT p.OwnerUserId AS id, greatest(p.t, c.t) AS t, {kind} AS kind
        FROM {table} c JOIN posts p ON c.{link} = p.Id"""


def _of_kinds(*kinds: int) -> list[str]:
    windows = ((kind, days) for kind in kinds for days in (91, 10_000))
    return [f"count(age) FILTER (WHERE kind = {k} AND age <= {days})" for k, days in windows]


STACK_TRAVEL = [
    Summary("SELECT Id AS id, t FROM users", ["min(age)"]),
    Summary(_POSTS, [*activity(7, 30, 91, 365), *_of_kinds(1, 2)]),
    Summary(_COMMENTS, [*activity(7, 30, 91, 365), *_DECAYED]),
    Summary(_VOTES, [*activity(30, 91, 365)]),
    Summary(
        f"{_POSTS} UNION ALL {_COMMENTS} UNION ALL {_VOTES}",
        [
            *activity(2, 14, 45, 182),
            *_DECAYED,
            "avg(age)",
            "max(age) - min(age)",
            *(
                f"count(DISTINCT round(age / {step} - 0.5)) FILTER (WHERE age <= {days})"
                for step, days in ((1, 91), (1, 10_000), (7, 182), (30, 365), (91, 10_000))
            ),
        ],
    ),
    Summary(
        """SELECT UserId AS id, t, CASE WHEN Name = 'Yearling' THEN 4
            WHEN Name IN ('Popular Question', 'Notable Question', 'Famous Question') THEN 5
            WHEN Name IN ('Supporter', 'Critic', 'Editor', 'Informed', 'Custodian', 'Enthusiast',
                'Fanatic', 'Civic Duty', 'Commentator', 'Citizen Patrol') THEN 6
            WHEN Name = 'Autobiographer' THEN 7 ELSE Class END AS kind FROM badges""",
        [*activity(30, 91, 365), *_of_kinds(2, 3, 4, 5, 6, 7), "min(age) FILTER (WHERE kind = 6)"],
    ),
    Summary(
        _on_own_posts("votes", "PostId", "VoteTypeId"), [*activity(30), *_of_kinds(1, 2, 3, 5)]
    ),
    Summary(_on_own_posts("comments", "PostId", "0"), [*activity(30, 365)]),
    Summary(_on_own_posts("posts", "ParentId", "0"), [*activity(91)]),
    Summary(
        "FROM labels",
        [
            "count(age)",
            "avg(target)",
            *(f"avg(target) FILTER (WHERE age < {d})" for d in (91, 364)),
        ],
    ),
]
"""These use no `k`, and SQLite knows their functions too."""


def stack_travel(database: Database) -> pd.DataFrame:
    """What a user did, the badges that they won, and how others answered them."""
    return summarised(database, STACK_TRAVEL)


def online_retail(database: Database) -> pd.DataFrame:
    """How lately, how often and for how much a customer bought, and how steady that has been."""
    database.execute("""
        CREATE TABLE baskets AS
        SELECT customer_id AS id, i.t, is_return, sum(quantity * unit_price) AS amount,
            sum(quantity) AS units, count(*) AS kinds, avg(unit_price) AS price,
            avg((i.t > first_bought)::INT) AS repeats
        FROM invoices i JOIN (
            SELECT lines.*, min(lines.t) OVER (PARTITION BY customer_id, product_id) AS first_bought
            FROM lines JOIN invoices USING (invoice_id)
        ) USING (invoice_id) GROUP BY invoice_id, id, i.t, is_return;
        CREATE TABLE visits AS SELECT *, t - lag(t) OVER (PARTITION BY id ORDER BY t) AS gap
        FROM (SELECT id, min(t) AS t FROM baskets WHERE NOT is_return GROUP BY id, floor(t))
    """)
    months = [
        f"coalesce(sum(amount) FILTER (WHERE floor(age / 28) = {month}), 0)" for month in range(6)
    ]
    purchases = [
        *activity(7, 14, 28, 56, 91, 182),
        *(f"sum(amount) FILTER (WHERE age <= {days})" for days in (7, 14, 56, 91, 182, 10_000)),
        *(f"sum(amount * exp(-age / {days}))" for days in (30.0, 90.0)),
        *_DECAYED,
        *months,
        *(f"list_median([{', '.join(months[:count])}])" for count in (3, 6)),
        "sum(amount) / (max(age) + 28)",
        *(f"{each}(amount)" for each in ("min", "median", "max", "stddev")),
        *recent_means(["amount", "units", "kinds", "price", "repeats"], 0, 0.8),
        "sum(kinds * (1 - repeats))",
        *(f"count(DISTINCT floor(age / {step})) FILTER (WHERE age < 168)" for step in (7, 28)),
        "count(DISTINCT floor(age / 28)) / ceil(max(age) / 28)",
    ]
    rhythm = [
        *(f"{each}(gap)" for each in ("min", "median", "max", "stddev")),
        *recent_means(["gap"], 0, 0.8),
        "count(age) / (max(age) + 28)",
        "min(age) / median(gap)",
        "median(gap) - min(age)",
    ]
    returns = [*activity(28, 91), "sum(amount)", "sum(amount) FILTER (WHERE age <= 56)"]
    summaries = [
        Summary("FROM baskets WHERE NOT is_return", purchases),
        Summary("FROM visits", rhythm),
        Summary("FROM baskets WHERE is_return", returns),
        Summary("FROM labels", ["count(age)", "median(target)", *recent_means(["target"], 0, 0.8)]),
    ]
    own = """SELECT country = 'United Kingdom' AS domestic, e.t - c.t AS tenure
        FROM examples e JOIN customers c ON customer_id = id ORDER BY n"""
    return summarised(database, summaries).join(database.sql(own).df())


def flights(database: Database) -> pd.DataFrame:
    """Delays and queues at the airport and the airline, the plane's last leg, and the weather."""
    database.execute("""
        CREATE TABLE legs AS
        SELECT *, epoch(sched_dep) / 86400 AS due, 0 AS everyone,
            coalesce(tailnum, flight_id::TEXT) AS plane,
            timezone('America/New_York', timezone('UTC', sched_dep)) AS clock, hour(clock) AS hour
        FROM flights;
        CREATE TABLE asked AS SELECT n, legs.* FROM examples JOIN legs ON flight_id = id;
        CREATE TABLE gone AS
        SELECT legs.* EXCLUDE (t), d.t, (dep_delay > 15)::INT AS late,
            least(dep_delay, 120) AS delay
        FROM departures d JOIN legs USING (flight_id);
        -- A flight is overdue from 15 minutes after its time until it leaves, or for three hours.
        CREATE TABLE overdue AS
        SELECT legs.* EXCLUDE (t), unnest([due + 15 / 1440, least(d.t, due + 3 / 24)]) AS t,
            unnest([1, -1]) AS change
        FROM legs LEFT JOIN departures d USING (flight_id) WHERE coalesce(dep_delay > 15, true)
    """)
    delays, week, ever = ["avg(late)", "avg(delay)"], 7 * 24, 10_000
    windows = {
        "everyone": (0.5, 2),
        "origin": (0.5, 1, 3, 24),
        "carrier": (1, 3, 24, week),
        "origin, carrier": (1, 3, 12, week),
        "dest": (2, 6, 24, ever),
        "plane": (12, 48, ever),
        "origin, hour": (week, ever),
        "carrier, hour": (week, ever),
        "origin, carrier, dest": (12, week, ever),
        "origin, carrier, dest, hour": (30, week, 4 * week, ever),
    }
    parts = [rolling(database, "FROM gone", by, delays, hours) for by, hours in windows.items()]
    for by in ("everyone", "origin", "carrier", "origin, carrier", "dest"):
        parts += (
            rolling(database, "FROM overdue", by, ["sum(change)"], [ever]),
            rolling(database, "FROM legs", by, ["count(due)"], (1, 3)),
            rolling(database, "FROM gone", by, ["count(late)"], [1]),
        )
    skies = ["sum(precip)", "min(visib)", "max(wind_speed)"]
    parts.append(rolling(database, "FROM weather", "origin", skies, (3, 12)))
    own = """
        SELECT a.hour + minute(a.clock) / 60 AS time_of_day, isodow(a.clock) AS weekday, a.distance,
            dense_rank() OVER (ORDER BY a.carrier) AS carrier,
            dense_rank() OVER (ORDER BY a.origin) AS origin, lat, lon, planes.year, seats,
            w.temp, dewp, humidity, wind_dir, wind_speed, wind_gust, precip, pressure, visib,
            24 * (a.due - prior.due) AS hours_between_legs, prior.distance AS last_distance,
            prior.origin = a.origin AS same_origin, prior.dest = a.dest AS same_dest,
            CASE WHEN d.t <= a.t THEN d.dep_delay END AS last_delay,
            24 * (a.due - least(d.t, a.t)) AS hours_since_it_left,
            hours_since_it_left - prior.distance / 225 AS slack_after_round_trip,
            CASE WHEN prior.t IS NOT NULL THEN coalesce(d.t > a.t, true) END AS has_not_left
        FROM asked a
        ASOF LEFT JOIN weather w ON w.origin = a.origin AND w.t <= a.t
        ASOF LEFT JOIN legs prior ON prior.plane = a.plane AND prior.t < a.t
        LEFT JOIN departures d ON d.flight_id = prior.flight_id
        LEFT JOIN airports ON faa = a.dest
        LEFT JOIN planes ON planes.tailnum = a.tailnum
        ORDER BY n
    """
    return pd.concat([*parts, database.sql(own).df().astype(float)], axis=1)
