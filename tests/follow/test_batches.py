"""How events fall into batches is chance, and must not show in the graph."""

import random

from fewhop.core.replica.replay import applied, stored_form
from fewhop.core.schema.times import SECOND, now
from fewhop.follow.changes import ChangeMaker
from fewhop.follow.columns import AllColumns
from fewhop.follow.source import Event
from fewhop.follow.writes import writes_of
from support.following import contents

DAY = "2024-05-05 10:00"


def random_events(chance, start):
    """Return the events of three orders, a few visits and two labels, some at the same time."""
    orders, visits, events, at = {}, [], [], start
    for _ in range(40):
        at += chance.choice((0, SECOND))
        number, customer = chance.randrange(901, 904), chance.randrange(1, 3)
        order = {"id": number, "customer_id": customer, "placed": DAY, "amount": chance.random()}
        visit = {"customer_id": customer, "at": DAY, "page": "home", "seconds": 1}
        label = {"customer_id": customer, "decided": DAY, "churned": chance.random() < 0.5}
        match chance.randrange(7):
            case 0 | 1:
                orders[number] = order
                events.append(Event("orders", None, order, at))
            case 2 if number in orders:
                events.append(Event("orders", {"id": orders.pop(number)["id"]}, None, at))
            case 3 if orders and number not in orders:  # A new key, and no other cell is sent.
                old = orders.pop(min(orders))
                orders[number] = old | {"id": number}
                events.append(Event("orders", {"id": old["id"]}, {"id": number}, at))
            case 4:
                visits.append(visit)
                events.append(Event("visits", None, visit, at))
            case 5 if visits:
                events.append(Event("visits", visits.pop(), None, at))
            case 6:
                events.append(Event("churn", *chance.sample([None, label], 2), at))
    return events


def after(view, batches):
    """Return the view that a server has once it has replayed the changes of these batches."""
    for events in batches:
        columns = AllColumns(view.schema, pass_over=print)
        made = ChangeMaker(view, columns, "test").make(writes_of(events, view, columns), {})
        assert not made.set_aside
        view = applied(view, stored_form(made.change), "A change").committed()
    return view


def seen_at(view, at):
    orders = (view.row_of(view.schema.tables["orders"].key(str(n)), at) for n in range(901, 904))
    customers, links = [view.node(each, "customers") for each in "12"], view.schema.links
    return (
        [row.cells() if row and row.cells()["placed"] else None for row in orders],
        [view.as_of(at).count(customer, link) for customer in customers for link in links],
    )


def test_one_change_leaves_the_same_past_as_a_change_for_each_event(shop):
    start = now() - 100 * SECOND
    for seed in range(20):
        events = random_events(random.Random(seed), start)
        together = after(shop.replica.view, [events])
        apart = after(shop.replica.view, [[event] for event in events])
        assert contents(together.compacted()) == contents(apart.compacted()), seed
        for at in sorted({event.at for event in events}):
            assert seen_at(together, at) == seen_at(apart, at), seed
