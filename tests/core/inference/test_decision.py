import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.inference.tasks.classification import ClassDecision

LEVELS = st.sampled_from([0.0, 0.1, 0.3, 0.7, 1.0])  # so that scores tie, and meet the threshold


@given(st.lists(LEVELS, min_size=2, max_size=4), LEVELS, st.sampled_from("ab"))
def test_reply_has_the_label_that_the_report_counts(scores, threshold, positive):
    decision = ClassDecision(tuple("abcd"[: len(scores)]), positive, threshold)
    scores = np.array(scores, np.float32)
    found, counted = decision.prediction("id", scores, 1, "model"), decision.columns(scores[None])
    assert (found.label, found.confidence) == (counted["label"][0], counted["confidence"][0])
    assert found.scores.keys() == {found.label, positive, decision.classes[scores.argmax()]}
