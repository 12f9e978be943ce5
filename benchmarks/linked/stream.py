"""A steady stream of logins and payments, for a model folder of the generated `payments`."""

import json
from collections.abc import Iterator

import numpy as np

from fewhop.core.graph.view import GraphView
from fewhop.core.schema.times import SECOND, format_time, now

BATCH = 1_000


def changes(view: GraphView, rows: int) -> Iterator[bytes]:
    """The rows are a second apart, and end now. Each device is new, and is soon used no more."""
    random, start = np.random.default_rng(0), now() - rows * SECOND
    accounts = np.array(view.sample(view.size[0], random))
    for first in range(0, rows, BATCH):
        pairs, logins, payments = random.choice(accounts, (BATCH, 2)).tolist(), [], []
        amounts = random.lognormal(3.6, 1, BATCH).round(2).tolist()
        for number, ((one, other), amount) in enumerate(zip(pairs, amounts, strict=True), first):
            at = format_time(start + number * SECOND)
            if number % 2:
                payments.append({"payer": one, "payee": other, "amount": amount, "at": at})
            else:
                device, ok = f"new-{number // 8}", amount > 8
                logins.append({"account_id": one, "device_id": device, "password_ok": ok, "at": at})
        yield json.dumps({"upsert_rows": {"logins": logins, "payments": payments}}).encode()
