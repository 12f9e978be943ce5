import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load
from scipy.special import softmax

from fewhop.core import FewhopError, Predictor
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from support.apps import App
from support.models import assert_runtimes_agree, first_view

IDS = [f"p{at}" for at in range(40)]


@pytest.fixture(scope="module")
def predictor(trained_on_text):
    with Predictor.open(trained_on_text) as predictor:
        yield predictor


def embeddings(reply):
    return np.array([each.embedding for each in reply.predictions])


def test_embedding_is_what_the_last_layer_reads(predictor, trained_on_text):
    release = ModelFolder(trained_on_text).current()
    weights = load(release.read("teacher.safetensors"))
    own, pooled = np.hsplit(
        embeddings(reply := predictor.predict(IDS, "teacher", embedding=True)), 2
    )
    logits = own @ weights["layers.1.conv.lin_r.weight"].T + weights["layers.1.conv.lin_l.bias"]
    logits += pooled @ weights["layers.1.conv.lin_l.weight"].T
    fitted = release.manifest.models["teacher"].settings
    expected = softmax(logits / fitted["temperature"] + (fitted["offsets"] or 0), 1)
    scores = [
        [each.scores[name] for name in release.manifest.classes] for each in reply.predictions
    ]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert_runtimes_agree(trained_on_text)


def test_nearest_node_has_the_same_label(predictor):
    found = embeddings(predictor.predict(IDS, embedding=True))
    found /= np.linalg.norm(found, axis=1, keepdims=True)
    nearest = (found @ found.T - np.eye(len(IDS))).argmax(1)
    assert np.mean(nearest % 2 == np.arange(len(IDS)) % 2) > 0.9


def test_fallback_keeps_the_first_models_embedding(predictor):
    reply = predictor.predict(IDS, embedding=True, fallback={"below": 1})
    assert "teacher" in {each.model for each in reply.predictions}
    assert (embeddings(reply) == embeddings(predictor.predict(IDS, embedding=True))).all()


def test_only_the_request_that_asks_gets_one_in_a_batch(trained_on_text):
    scorer, view = Scorer(ModelFolder(trained_on_text).current()), first_view(trained_on_text)
    asked = [(view, PredictRequest(nodes=["p1"], embedding=wanted)) for wanted in (False, True)]
    plain, embedded = (reply.predictions[0] for reply in scorer.predict_together(asked, "context"))
    assert (plain.embedding, plain.scores) == (None, embedded.scores)
    assert len(embedded.embedding) == scorer.manifest.models["context"].embedding
    assert scorer.predict(view, PredictRequest(nodes=[], embedding=True)).predictions == []


def test_inference_protocol_gives_it_by_name(predictor, trained_on_text, tmp_path):
    ids = {"name": "node_ids", "shape": [len(IDS)], "datatype": "BYTES", "data": IDS}
    with App(shutil.copytree(trained_on_text, tmp_path / "model")) as server:
        body = {"inputs": [ids], "outputs": [{"name": "embedding"}]}
        (output,) = server.post("/v2/models/default/infer", body)["outputs"]
    expected = embeddings(predictor.predict(IDS, embedding=True))
    np.testing.assert_allclose(np.reshape(output["data"], output["shape"]), expected, atol=1e-5)


def test_release_from_before_embeddings_says_how_to_get_them(tmp_path):
    old = shutil.copytree(Path(__file__).parents[2] / "stored/format-1/model", tmp_path / "model")
    with Predictor.open(old) as predictor, pytest.raises(FewhopError, match="fewhop refresh"):
        predictor.predict([{}], embedding=True)
