"""Which column of a teacher's table holds its scores."""

import numpy as np
import pytest

from fewhop.core import FewhopError
from fewhop.training.data.splits import make_splits
from fewhop.training.teachers.from_scores import read_scores
from support.tables import read

NODES = "id,label,split\na,ok,train\nb,bad,train\nc,ok,valid\nd,bad,valid\n"


def scores_of_b(folder, text):
    task, eval_data = make_splits(
        read(folder, nodes=NODES).snapshot, "inductive", 0, positive="bad"
    )
    (folder / "scores.csv").write_text(text)
    scores = read_scores(folder / "scores.csv", eval_data.view, task.kind, warnings := [])
    return scores[1], warnings


def test_prediction_is_preferred_to_the_truth_beside_it(tmp_path):
    scores, warnings = scores_of_b(tmp_path, "id,label,pred\nb,bad,ok\n")
    np.testing.assert_array_equal(scores, [0, 1])
    assert 'from "pred", and left out "label"' in warnings[0]


def test_prediction_may_be_a_score(tmp_path):
    np.testing.assert_allclose(scores_of_b(tmp_path, "id,y_pred\nb,0.75\n")[0], [0.75, 0.25])


def test_score_beside_a_label_could_mean_two_things(tmp_path):
    with pytest.raises(FewhopError, match="name it confidence"):
        scores_of_b(tmp_path, "id,label,score\nb,ok,0.9\n")
