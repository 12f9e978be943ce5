from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.schema.labels import number_codes
from fewhop.core.schema.task import Split
from fewhop.training import Dataset
from fewhop.training.data.dataset.summary import summarise_graph
from fewhop.training.data.splits import make_splits
from fewhop.training.evaluation.paired import Verdicts
from fewhop.training.evaluation.promotion import check_promotion
from support.amounts import shop_tables, shops
from support.graphs import changed, small_dataset

FLOATS = st.floats(allow_nan=False, allow_infinity=False, width=32)


def spec_of(values, metric=None):
    return Regression.of_codes(number_codes(np.array(values)), metric)


def read(tmp_path, cells, **options):
    rows = "".join(f"n{at};{cell}\n" for at, cell in enumerate(cells))
    (tmp_path / "nodes.csv").write_text(f"id;amount\n{rows}")
    (tmp_path / "edges.csv").write_text("source;target\nn0;n1\n")
    files = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    return Dataset.from_tables(*files, label="amount", **options)


def labels_of(snapshot):
    return list(map(view_of(snapshot).label, range(snapshot.nodes)))


@given(st.lists(FLOATS, min_size=2, max_size=200))
def test_what_a_network_is_taught_is_a_distribution_whose_mean_is_the_label(values):
    assume(len(set(values)) > 1)
    spec = spec_of(values)
    wanted = spec.targets(number_codes(np.array([*values, np.nan])))
    assert (np.diff(spec.knots) > 0).all()
    assert not wanted[-1].any()
    np.testing.assert_allclose(wanted[:-1].sum(1), 1, 1e-5)
    reach = wanted[:-1] @ np.abs(spec.knots)
    gaps = wanted[:-1] @ spec.knots - np.clip(values, *spec.knots[[0, -1]])
    assert (np.abs(gaps) <= 1e-5 * reach + 1e-9 * np.ptp(spec.knots)).all()


@pytest.mark.parametrize(("metric", "expected"), [("r2", np.exp(0.18)), ("mae", 1)])
def test_the_value_is_the_mean_but_for_mae_the_median(metric, expected):
    values = np.random.default_rng(0).lognormal(0, 0.6, 20_000)
    spec = spec_of(values, metric)
    scores = spec.targets(number_codes(values)).mean(0, keepdims=True)
    assert spec.decision.chosen(scores)[0, 0] == pytest.approx(expected, rel=0.04)


def test_a_mistyped_label_is_no_knot():
    values = np.random.default_rng(0).lognormal(0, 1.5, 2_000)
    assert spec_of([*values, 1e9]).knots[-1] == np.float32(values.max())


@pytest.mark.parametrize("sharpness", [0.7, 1.5])
def test_intervals_cover_nine_in_ten_new_labels_however_sure_the_network_is(sharpness):
    random = np.random.default_rng(0)
    middle, noise = random.normal(size=6_000), random.choice([0.3, 1], 6_000)
    truth = random.normal(middle, noise)[:, None]
    spec = spec_of(truth[:, 0])
    cuts = np.r_[-np.inf, (spec.knots[1:] + spec.knots[:-1]) / 2, np.inf]
    scores = np.diff(stats.norm.cdf(cuts, middle[:, None], noise[:, None] / sharpness))
    chosen = spec.fitted(scores[:3_000], truth[:3_000]).chosen(scores)
    _, low, high = chosen[3_000:].T
    labels = truth[3_000:].ravel()
    assert ((low <= labels) & (labels <= high)).mean() == pytest.approx(0.9, abs=0.02)
    widths = chosen[:, 2] - chosen[:, 1]
    assert widths[noise == 1].mean() > 2.5 * widths[noise < 1].mean()


@pytest.mark.parametrize(
    ("metric", "peer"),
    [
        ("r2", metrics.r2_score),
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
    ],
)
def test_the_gate_prefers_the_smaller_error_in_any_units(metric, peer):
    random = np.random.default_rng(0)
    truth = random.normal(0, 1e5, (2_000, 1))
    good, bad = (truth + random.normal(0, noise, truth.shape) for noise in (2e4, 4e4))
    spec, written = spec_of(truth[:, 0], metric), np.zeros(len(truth), bool)

    def judged(new, current):
        pair = Verdicts(new, new), Verdicts(current, current)
        return check_promotion(spec, pair, {}, truth, written, 0.01)

    better, guess = judged(good, bad), random.permutation(good)
    assert (better.finding, judged(bad, good).finding) == ("no_worse", "worse")
    assert (better.new, better.current) == pytest.approx((peer(truth, good), peer(truth, bad)))
    assert better.bounds[0] < abs(better.new - better.current) < better.bounds[1]
    assert "guessing" in judged(guess, guess).reason


def test_the_gate_sees_skill_under_a_long_tail():
    random = np.random.default_rng(0)
    truth = random.lognormal(0, 2, (500, 1))
    values = truth * random.lognormal(0, 0.8, truth.shape)
    pair, written = (Verdicts(values, values),) * 2, np.ones(500, bool)
    found = check_promotion(spec_of(truth[:, 0]), pair, {}, truth, written, 0.01)
    assert found.finding == "no_worse"


@given(st.lists(FLOATS, min_size=1, max_size=20))
def test_any_written_number_is_kept_in_a_snapshot(tmp_path, values):
    empty = small_dataset(40).snapshot.with_numbers(np.full(40, np.nan), np.ones(40))
    upserts = [{"id": f"n{at}", "label": value} for at, value in enumerate(values)]
    write_snapshot(
        changed(view_of(empty), upsert_nodes=upserts).compacted(), "g", tmp_path / "file"
    )
    found = labels_of(read_snapshot(tmp_path / "file"))
    assert found[:40] == [None] * 40
    assert np.array(found[40:], np.float32).tolist() == values


def test_amounts_are_read_as_a_spreadsheet_writes_them(tmp_path):
    dataset = read(tmp_path, ["1.200,50 €", "-1", "", "0", "(3,25)", "N/A"], kind="regression")
    assert labels_of(dataset.snapshot) == [1200.5, -1, None, 0, -3.25, None]
    summary = summarise_graph(dataset)
    assert (summary.labelled, summary.metric, summary.values.min) == (4, "r2", -3.25)
    with pytest.raises(FewhopError, match=r'row 4.*"many"'):
        read(tmp_path, [1, 2, "many", 4], kind="regression")


def test_many_numbers_with_no_kind_get_a_message(tmp_path):
    whole = [10 * (at % 40) for at in range(200)]
    assert any('kind="regression"' in each for each in read(tmp_path, whole).warnings)
    assert not any("kind=" in w for w in read(tmp_path, whole, kind="classification").warnings)
    for cells in (range(200), np.arange(200) % 30 + 0.5):
        with pytest.raises(FewhopError, match='kind="regression"'):
            read(tmp_path, cells)


def test_arrays_keep_negative_numbers():
    data = SimpleNamespace(edge_index=np.array([[0], [1]]), y=np.array([[-1], [2.5], [np.nan]]))
    assert labels_of(Dataset.from_pyg(data, kind="regression").snapshot) == [-1, 2.5, None]
    with pytest.raises(FewhopError, match='kind="regression"'):
        Dataset.from_pyg(data)


def test_a_column_that_gives_the_number_away_is_named():
    edges, nodes = shop_tables(300)
    nodes["tax"] = nodes["profit"] / 5
    with pytest.raises(FewhopError, match='"tax" gives the label away'):
        Dataset.from_tables(edges, nodes, label="profit", kind="regression")


def test_settings_of_the_other_kind_and_too_few_labels_are_refused():
    graph = shops(100).snapshot
    states = graph.examples().split
    no_valid = np.where(states == Split.VALID, Split.TEST, states)
    for snapshot, aims, message in [
        (graph, ["accuracy"], "r2, mae or rmse"),
        (graph, [None, "1"], "for classes"),
        (small_dataset(100).snapshot, ["mae"], 'kind="regression"'),
        (graph.with_numbers(np.ones(100), states), [], "two values"),
        (graph.with_numbers(np.arange(100.0), no_valid), [], "0 validation nodes"),
    ]:
        with pytest.raises(FewhopError, match=message):
            make_splits(snapshot, "inductive", 0, *aims)
