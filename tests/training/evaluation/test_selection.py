"""What is chosen on validation nodes: a temperature, the default student, and tuned settings."""

import copy
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.utils import from_networkx

from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.graph.data import Seeds
from fewhop.core.inference.model import Model
from fewhop.core.jit import frozen
from fewhop.training import Dataset
from fewhop.training.data.splits import edgeless, make_splits
from fewhop.training.engine.calibration import fit_offsets, fit_temperature
from fewhop.training.engine.loop import OutOfTime, Schedule, fit
from fewhop.training.engine.precompute import in_one_run
from fewhop.training.engine.tuning import tuned, varied
from fewhop.training.engine.types import Fitted, Teacher
from fewhop.training.evaluation.paired import Verdicts, gap
from fewhop.training.evaluation.scores import Answers
from fewhop.training.evaluation.selection import cautions, default_student
from fewhop.training.export import to_onnx
from fewhop.training.nn.layers import tensors
from fewhop.training.students.cold_start import lone_without_offsets, mend_cold_start
from fewhop.training.students.context import train_context
from fewhop.training.students.epic.model import train_epic
from fewhop.training.students.genn import train_genn
from fewhop.training.students.mlp import train_plain
from fewhop.training.teachers.depth import homophily
from fewhop.training.teachers.train import train_teacher
from support.graphs import QUICK, small_dataset
from support.models import setup_of


@pytest.fixture(scope="module")
def parts():
    return make_splits(small_dataset(4000).snapshot, "inductive", 0, "accuracy")


def answers(eval_data, wrong):
    """Right on all but a slice of the validation nodes."""
    scores = eval_data.kind.truth(eval_data.examples.codes[eval_data.scored]).astype(np.float32)
    at = np.searchsorted(eval_data.scored, eval_data.valid[wrong])
    scores[at] = np.roll(scores[at], 1, axis=1)
    return Answers(eval_data, scores)


def test_temperature_undoes_overconfidence(parts):
    task = parts[0]
    wanted = torch.from_numpy(task.targets(task.valid))
    # With unit noise around one-hot means 2 apart, the true log-odds are 2·x.
    x = 2 * wanted + torch.randn(wanted.shape, generator=torch.Generator().manual_seed(0))
    assert fit_temperature(task, 3 * (2 * x + wanted.mean(0).log())) == pytest.approx(3, rel=0.15)
    assert fit_temperature(task, 10 * wanted) > 1  # no sample proves certainty


def test_offsets_undo_a_moved_mix_of_classes_and_are_left_out_where_it_has_not_moved(parts):
    task = parts[0]
    wanted = torch.from_numpy(task.targets(task.valid))
    x = 2 * wanted + torch.randn(wanted.shape, generator=torch.Generator().manual_seed(0))
    right, moved = 2 * x + wanted.mean(0).log(), torch.tensor([1.5, 0, -1.5])
    assert fit_offsets(task, right) == ()
    assert fit_offsets(task, right + moved) == pytest.approx((-moved).tolist(), abs=0.35)
    ranked = replace(task, kind=replace(task.kind, metric="macro_f1"))
    assert fit_offsets(ranked, right + moved) == ()


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_paired_error_is_how_the_gap_varies_between_samples(parts, metric):
    spec, random = replace(parts[1].kind, metric=metric), np.random.default_rng(0)

    def sample():
        truth = np.eye(3, dtype=bool)[random.integers(3, size=500)]
        luck = random.random((500, 1))
        hits = luck < 0.8, luck + random.normal(0, 0.1, luck.shape) < 0.75
        chosen = (np.where(hit, truth, np.roll(truth, 1, axis=1)) for hit in hits)
        return *(Verdicts(each.astype(float), each) for each in chosen), truth

    gaps = [a.score(spec, y) - b.score(spec, y) for a, b, y in (sample() for _ in range(300))]
    assert gap(spec, *sample()).error == pytest.approx(np.std(gaps), rel=0.3)


def test_default_is_the_fastest_that_is_not_measurably_worse(parts):
    slices = {"best": slice(100), "level": slice(50, 153), "worse": slice(130)}
    students = {name: answers(parts[1], wrong) for name, wrong in slices.items()}
    assert default_student(students, {"best": 3, "level": 2, "worse": 1}).name == "level"
    assert default_student(students, {"best": 2, "level": 3, "worse": 1}).name == "best"


@pytest.mark.parametrize(
    ("genn", "context", "chosen"),
    [
        (slice(100), slice(100), "context"),
        (slice(95), slice(100), "context"),  # sure, but under a point
        (slice(100, 188), slice(100), "context"),  # over a point, but within chance
        (slice(70), slice(100), "genn"),
    ],
)
def test_genn_is_the_default_only_where_it_clearly_wins(parts, genn, context, chosen):
    wrong = {"genn": genn, "context": context, "epic": slice(150)}
    students = {name: answers(parts[1], each) for name, each in wrong.items()}
    choice = default_student(students, {"genn": 1, "context": 2, "epic": 3})
    assert choice.name == chosen
    accuracy = 1 - (genn.stop - (genn.start or 0)) / len(parts[1].valid)
    assert f"genn scores {accuracy:.1%}" in choice.reason
    assert default_student({"genn": students["genn"]}, {"genn": 1}).name == "genn"


def test_report_warns_of_a_weak_student_and_of_a_useless_graph(parts):
    good, fair, poor = (answers(parts[1], slice(wrong)) for wrong in (50, 100, 200))
    assert cautions({"a": good, "b": poor}, good, poor) == []
    weak, useless = cautions({"a": fair, "b": poor}, good, fair)
    assert ("near the teacher" in weak, "plain MLP" in useless) == (True, True)


def test_homophily_is_networkx_assortativity():
    graph = nx.planted_partition_graph(3, 60, 0.2, 0.05, seed=0)
    data = from_networkx(graph := nx.convert_node_labels_to_integers(graph))
    data.y = data.block
    task = make_splits(Dataset.from_pyg(data).snapshot, "transductive", 0)[0]
    expected = nx.attribute_assortativity_coefficient(graph.subgraph(task.train.tolist()), "block")
    assert homophily(task) == pytest.approx(expected, abs=1e-4)


def test_tuning_finds_better_settings_and_keeps_the_users(tmp_path):
    setup = setup_of(small_dataset().snapshot, tmp_path, {"genn": {"hidden": 7}})
    tried = []

    def train(setup):
        tried.append(settings := setup.settings.genn)
        if len(tried) > 20:
            raise OutOfTime
        return SimpleNamespace(settings=settings, fitted=Fitted(settings.dropout))

    best = tuned("genn", setup, train, lambda found: found, 3600)
    assert (best.settings.dropout, {each.hidden for each in tried}) == (0.5, {7})


def test_refit_keeps_the_temperature_and_drops_the_offsets(tmp_path):
    setup = setup_of(small_dataset().snapshot, tmp_path, QUICK)
    again = train_plain(replace(setup, first=Fitted(0.5, 2.0, 1, (1.0, 0.0, -1.0))))
    assert again.fitted == Fitted(0.5, 2.0, 1)


@pytest.mark.parametrize(("epochs", "patience"), [(200, 4), (3000, 60), (200, 30)])
def test_rare_checks_still_find_an_early_peak_and_score_the_last_epoch(epochs, patience):
    network, run, checked = torch.nn.Linear(1, 1), [], []

    def validate():
        checked.append(len(run))
        return -abs(len(run) - 25) - 9 * (len(run) == 12)

    schedule = Schedule("", epochs, 1, patience, 0, None, run.append, checks=10)
    optimizer = torch.optim.SGD(network.parameters())
    _, best = fit(network, optimizer, schedule, lambda _: iter(()), validate)
    assert abs(best - 25) <= 3
    assert checked[-1] == len(run)


def test_training_stops_at_the_jobs_deadline(tmp_path):
    setup = setup_of(small_dataset().snapshot, tmp_path, QUICK)
    with pytest.raises(OutOfTime):
        train_teacher(varied(setup, "teacher", setup.settings.teacher, {}, time.monotonic()))


@pytest.mark.parametrize("distil", [train_genn, train_epic, train_context])
def test_node_with_no_edges_gets_the_plain_mlps_answer_where_that_is_better(tmp_path, distil):
    quick = {"hidden": 8, "epochs": 2, "learning_rate": 1e-6}
    config = {"genn": quick, "context": quick, "epic": quick | {"layers": 1, "search_seconds": 0}}
    setup = setup_of(small_dataset().snapshot, tmp_path, config)
    plain, view, rows = train_plain(setup), setup.data.view, setup.data.valid
    student = distil(setup, Teacher(plain, 2, None, own=True))
    plain = replace(plain, fitted=replace(plain.fitted, offsets=(0.1, 0, -0.2)))
    student = replace(student, fitted=replace(student.fitted, offsets=(0, 0.02, 0.01)))

    @torch.no_grad()
    def scores(view):
        inputs = tensors(in_one_run(setup, student.encoder, view)(rows), "cpu")
        return student.fitted.calibrated(student.network(inputs)).softmax(1).numpy()

    before, linked = (scores(view), scores(edgeless(view))), view.row_degrees(rows) > 0
    worse = copy.deepcopy(plain.network).requires_grad_(False)
    for weights in worse[-1].parameters():
        weights.neg_()
    mend_cold_start(setup, "student", student, replace(plain, network=worse))
    np.testing.assert_array_equal(scores(edgeless(view)), before[1])
    mend_cold_start(setup, "student", student, plain)
    network = to_onnx(student, view, setup.scaling)
    served, seeds = Model.of(student.encoder, setup.scaling, network).score, Seeds(rows)
    np.testing.assert_allclose(served(edgeless(view), seeds)[0], plain(view, rows), atol=1e-5)
    np.testing.assert_allclose(served(view, seeds)[0], scores(view), atol=1e-5)
    own = torch.from_numpy(node_inputs(setup.scaling, view, rows))
    refitted = lone_without_offsets(student)(own).detach() / student.fitted.temperature
    np.testing.assert_allclose(refitted.softmax(1), plain(view, rows), atol=1e-5)
    assert __file__.partition("tests")[0].encode() not in network
    np.testing.assert_array_equal(scores(view)[linked], before[0][linked])


def test_constant_features_leave_a_student_its_own_answer_for_a_node_with_no_edges(tmp_path):
    snapshot = small_dataset().snapshot
    config = {"epic": {"hidden": 8, "epochs": 1, "layers": 1, "search_seconds": 0}}
    plain = train_plain(setup_of(snapshot, tmp_path, config))
    ones = frozen(np.ones_like(snapshot.arrays.features))
    setup = setup_of(
        replace(snapshot, arrays=snapshot.arrays._replace(features=ones)), tmp_path, config
    )
    student = train_epic(setup, Teacher(plain, 2, None, own=True))
    own = student.network.lone
    mend_cold_start(setup, "epic", student, Mock(return_value=setup.data.targets(setup.data.valid)))
    assert student.network.lone is own
