"""The features that someone who knows each of the public tables would write."""

import pandas as pd

from linked.point_in_time import Database, Summary, activity, recent_means, summarised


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
