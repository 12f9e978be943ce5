import numpy as np
from sklearn.linear_model import RidgeClassifier

from fewhop.training.data.term_vectors import fit_term_table

KEY_SLOTS = 3
ROWS, LABELLED = 2_400, 2_000


def texts(random):
    """Each has 20 of 3,000 terms, and 500 of those are common."""
    shares = np.where(np.arange(3_000) < 500, 6, 1)
    terms = random.choice(np.arange(1, 3_001), (ROWS, 20), p=shares / shares.sum())
    return np.pad(4.0 * terms, ((0, 0), (KEY_SLOTS, 0)))


def accuracies(runs, labels, targets):
    """Of a linear model, on the labelled rows and on the others."""
    table = fit_term_table(runs, targets)
    vectors = np.zeros((4_000, table["vector"].shape[1]))
    vectors[table["term"]] = table["vector"] * table["weight"][:, None] / 2**27
    x = vectors[runs[:, KEY_SLOTS:].astype(int) // 4].sum(1)
    model = RidgeClassifier(1e-3).fit(x[:LABELLED], labels[:LABELLED])
    return [model.score(x[rows], labels[rows]) for rows in np.split(np.arange(ROWS), [LABELLED])]


def test_rare_words_that_tell_the_label_are_kept():
    runs = texts(random := np.random.default_rng(0))
    labels = random.random(ROWS) < 0.3
    runs[labels, -1] = 4 * random.integers(3_001, 3_041, labels.sum())
    assert accuracies(runs, labels, None)[1] < 0.9
    assert accuracies(runs, labels, labels[:LABELLED, None] * 1.0)[1] > 0.95


def test_text_does_not_give_away_its_own_label():
    runs = texts(random := np.random.default_rng(0))
    labels = random.random(ROWS) < 0.5
    learnt = [accuracies(runs, labels, each)[0] for each in (None, labels[:LABELLED, None] * 1.0)]
    assert learnt[1] < learnt[0] + 0.02


def test_texts_with_nothing_in_common_give_no_inputs():
    assert fit_term_table(np.pad([[4.0, 8], [12, 0]], ((0, 0), (KEY_SLOTS, 0)))) is None
