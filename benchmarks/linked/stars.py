"""The data models that getML is given: the examples, and the tables that FastProp aggregates.

getML leaves the joins to its user, and compares a row's time only with that of the row that it is
joined to. So each path of two links is flattened here into a table of events, which is joined
straight to the examples. An example then reads the events up to its own time, and no later ones.
"""

from typing import NamedTuple

HOUR, EVER = 1 / 24, None


class Join(NamedTuple):
    events: str
    """A query that gives `id`, `t` and the columns to aggregate. Text is read as categories."""
    windows: tuple[float | None, ...]
    """How many days the join looks back. The events are joined once for each."""
    by: str = "id"
    """The example's column that an event's `id` must equal."""


class Star(NamedTuple):
    population: str
    """A query that gives the columns of `examples`, and those of the rows that they link to.
    getML would leave out a number that is ever missing."""
    joins: list[Join]


_LABELS = Join("SELECT id, t, target AS label FROM labels", (EVER,))

STARS = {
    "f1": Star(
        """SELECT e.*, e.t - epoch(dob) / 86400 AS age, nationality
        FROM examples e JOIN drivers ON driverId = id""",
        [
            Join(
                """SELECT driverId AS id, r.t, grid, r.position, positionOrder, r.points, laps,
                    milliseconds, fastestLap, rank, statusId, statusId::TEXT AS status, round,
                    s.position AS team_position, s.points AS team_points
                FROM results r JOIN races USING (raceId) LEFT JOIN constructor_standings s
                    ON (s.raceId, s.constructorId) = (r.raceId, r.constructorId) AND s.t <= r.t""",
                (365, EVER),
            ),
            Join("SELECT driverId AS id, t, position FROM qualifying", (365, EVER)),
            Join("SELECT driverId AS id, t, points, position, wins FROM standings", (365, EVER)),
            _LABELS,
        ],
    ),
    "bitcoin_otc": Star(
        "FROM examples",
        [
            Join("SELECT target AS id, t, rating FROM ratings", (30, EVER)),
            Join("SELECT source AS id, t, rating FROM ratings", (30, EVER)),
            _LABELS,
        ],
    ),
    "online_retail": Star(
        """SELECT e.*, e.t - c.t AS tenure, country
        FROM examples e JOIN customers c ON customer_id = id""",
        [
            Join(
                """SELECT customer_id AS id, i.t, is_return::INT AS is_return, count(*) AS lines,
                    sum(quantity) AS quantity, avg(unit_price) AS unit_price,
                    sum(quantity * unit_price) AS amount
                FROM invoices i JOIN lines USING (invoice_id)
                GROUP BY invoice_id, id, i.t, is_return""",
                (28, 91, EVER),
            ),
            _LABELS,
        ],
    ),
    "flights": Star(
        """SELECT e.*, carrier, origin, dest, coalesce(tailnum, id::TEXT) AS plane, distance,
            coalesce(COLUMNS(['lat', 'lon', 'year', 'seats']), 0)
        FROM examples e JOIN flights f ON flight_id = id
        LEFT JOIN airports ON faa = dest LEFT JOIN planes USING (tailnum)""",
        [
            *(
                Join(
                    f"""SELECT {link} AS id, d.t, dep_delay, (dep_delay > 15)::INT AS late
                    FROM departures d JOIN flights USING (flight_id)""",
                    windows,
                    by,
                )
                for link, by, windows in (
                    ("origin", "origin", (HOUR, 3 * HOUR)),
                    ("carrier", "carrier", (3 * HOUR,)),
                    ("dest", "dest", (1,)),
                    ("tailnum", "plane", (12 * HOUR, EVER)),
                )
            ),
            Join("SELECT tailnum AS id, t, distance FROM flights", (12 * HOUR,), "plane"),
            Join(
                "SELECT origin AS id, * EXCLUDE (origin, observed_at) FROM weather",
                (3 * HOUR,),
                "origin",
            ),
        ],
    ),
    "stack_travel": Star(
        "SELECT e.*, e.t - u.t AS tenure FROM examples e JOIN users u ON u.Id = e.id",
        [
            Join("SELECT OwnerUserId AS id, t, PostTypeId FROM posts", (91, EVER)),
            Join("SELECT UserId AS id, t FROM comments", (91, EVER)),
            Join("SELECT UserId AS id, t FROM votes", (91, EVER)),
            Join("SELECT UserId AS id, t, Class, Name FROM badges", (91, EVER)),
            *(
                Join(
                    f"""SELECT p.OwnerUserId AS id, greatest(p.t, c.t) AS t
                    FROM {table} c JOIN posts p ON c.PostId = p.Id""",
                    (91,),
                )
                for table in ("votes", "comments")
            ),
            _LABELS,
        ],
    ),
}
