"""A graph whose label shows only in a column of free text."""

import numpy as np
import pandas as pd

from support.graphs import QUICK

WORDS = {
    "sport": ["goal", "football", "сезон", "足球比赛", "ฟุตบอล"],
    "food": ["recipe", "garlic", "суп", "麻婆豆腐", "ก๋วยเตี๋ยว"],
}


def posts(nodes=400):
    """Frames of edges and nodes. Every fifth post has no text, but like neighbours that do."""
    random, topics = np.random.default_rng(0), np.resize(list(WORDS), nodes)
    filler = ["".join(letters) for letters in random.choice(list("abcdefghik"), (60, 4))]
    body = [
        " ".join([*random.choice(filler, 5), *random.choice(WORDS[topic], 2)]) if at % 5 else None
        for at, topic in enumerate(topics)
    ]
    body[1] += " <img src=x onerror=alert(1)>"
    ids = np.array([f"p{at}" for at in range(nodes)])
    edges = {"source": ids, "target": ids[(np.arange(nodes) + 2) % nodes]}
    columns = {"id": ids, "age": random.random(nodes), "body": body, "label": topics}
    return pd.DataFrame(edges), pd.DataFrame(columns)


def posts_dataset(nodes=400):
    from fewhop.training import Dataset

    return Dataset.from_tables(*posts(nodes), text="body")


def train_on_posts(path):
    from fewhop.training import train

    context = {"hidden": 32, "buckets": 16, "epochs": 10, "batch_size": 64}
    train(posts_dataset(), path, config=QUICK | {"students": ["context"], "context": context})
