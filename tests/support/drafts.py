"""Small tables for `fewhop init`, and ways to look at what it drafts of them."""

import tomllib
from datetime import datetime, timedelta

from fewhop.training.data.dataset.draft.drafting import draft_graph
from support.shops import write


def day(number, hours=None):
    """Spell a day of 2025, with a time of day if `hours` is given."""
    moment = datetime(2025, 1, 1) + timedelta(days=number, hours=hours or 0)
    return str(moment.date() if hours is None else moment)


def customers(**columns):
    """Forty customers, of whom number n joins on day n. Each of `columns` is a function of n."""
    usual = {"customer_id": lambda n: n + 1, "joined_on": day, "region": lambda n: "ns"[n > 19]}
    return rows(40, **usual | columns)


def orders(**columns):
    """Three orders of each customer, of which number n is on day n + 3."""
    usual = {"customer_id": lambda n: n % 40 + 1, "ordered_at": lambda n: day(n + 3, n % 23)}
    return rows(120, **usual | {"amount": lambda n: n % 9 + 0.5} | columns)


def labels(**columns):
    usual = {"customer_id": lambda n: n + 1, "as_of": lambda n: day(2 * n + 20, 12)}
    return rows(40, **usual | {"churn": lambda n: n % 2} | columns)


def rows(count, **columns):
    """Make rows from a function of the row's number for each column. None leaves a column out."""
    return [{name: of(n) for name, of in columns.items() if of} for n in range(count)]


def drafted(folder, label=None, **tables):
    """Write the tables as CSV and their draft as graph.toml. Returns its content, and the draft."""
    path = write(folder, tables)
    draft = draft_graph([folder], folder, label)
    path.write_text(draft.text)
    return tomllib.loads(draft.text), draft


def shape(graph):
    """Return the id, the time and the links of each table."""
    return {
        name: (each.get("id"), each.get("time"), each.get("links"))
        for name, each in graph["tables"].items()
    }
