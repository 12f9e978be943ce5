"""Each runtime gives the same scores, alone or in a batch, on the device that it names."""

import inspect
import shutil

import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.inference import batch
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes import RuntimeConfig
from fewhop.core.runtimes.torchscript import TorchScriptRuntime, redirect
from fewhop.training import train
from fewhop.training.nn.gnn import Gnn
from support.graphs import QUICK, small_dataset
from support.models import assert_runtimes_agree, first_view
from support.processes import fewhop

no_gpu = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
IDS = st.integers(0, 599).map("acct-{:04d}".format)
NODES = IDS | st.fixed_dictionaries({"neighbors": st.lists(IDS, max_size=3)})


@pytest.fixture(scope="module", params=[1, 4], ids="epic of depth {}".format)
def folder(request, tmp_path_factory):
    epic = {"layers": request.param, "hidden": 16, "search_seconds": 0, "epochs": 2}
    students = ["epic", "genn"][: request.param]
    path = tmp_path_factory.mktemp("runtimes") / "model"
    train(small_dataset(), path, config=QUICK | {"students": students, "epic": epic})
    return ModelFolder(path)


@pytest.fixture(scope="module")
def scorer(folder):
    return Scorer(folder.current())


def test_onnx_and_torchscript_agree(folder):
    assert_runtimes_agree(folder.path)


def test_bound_inputs_give_the_same_scores(folder, scorer):
    view = first_view(folder.path)
    for model in scorer.models.values():
        (inputs,) = model.encoder.encode(view, view.all_seeds(0)[:9], model.scaling)
        assert (model.runtime.run_bound(inputs, ["scores"])[0] == model.runtime.run(inputs)).all()


def test_trace_holds_no_device_and_no_path_of_the_machine_that_made_it(scorer):
    network = scorer.release.read("teacher.torchscript")
    assert inspect.getfile(Gnn).encode() not in network
    graph = TorchScriptRuntime(network)._module.graph
    assert '"cpu"' in str(graph)
    redirect(graph, "cuda")
    assert '"cpu"' not in str(graph)


@given(st.lists(st.lists(NODES | st.just("unknown"), max_size=40), max_size=4), st.booleans())
def test_requests_in_a_batch_score_as_they_do_alone(folder, scorer, requests, little_room):
    view = first_view(folder.path)
    asked = [(view, PredictRequest(nodes=nodes)) for nodes in requests]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(batch.MAX_BYTES, "cpu", 5_000 if little_room else batch.MAX_BYTES["cuda"])
        for name in scorer.models:
            replies = scorer.predict_together(asked, name)
            for (_, request), reply in zip(asked, replies, strict=True):
                if "unknown" in request.nodes:
                    assert reply.code == "unknown_node"
                    continue
                alone = scorer.predict(view, request, name).predictions
                expected = [pytest.approx(each.scores, abs=1e-5) for each in alone]
                assert [each.scores for each in reply.predictions] == expected


def test_service_reports_the_runtime_and_device_in_use(trained, service, start_server, tmp_path):
    options = "--store", f"sqlite:///{tmp_path}/store", "--device", "auto"
    server = start_server(trained, *options, env={"FEWHOP_RUNTIME": "torchscript"}).ready()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    assert {"runtime": "torchscript", "device": device}.items() <= server.get("/v1/models").items()
    for model in ("teacher", "genn"):
        ours, theirs = (s.predict("acct-0003", model=model) for s in (server, service))
        scores = theirs["predictions"][0]["scores"]
        assert ours["predictions"][0]["scores"] == pytest.approx(scores, abs=1e-4)


@no_gpu
@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
def test_cuda_where_there_is_none_is_an_error(trained, tmp_path, runtime):
    options = "--store", f"sqlite:///{tmp_path}/store", "--runtime", runtime, "--port", 0
    done = fewhop("serve", trained, "--device", "cuda", *options, status=2)
    assert "CUDA was asked for" in done.stderr
    assert not (tmp_path / "store").exists()


@no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_silent_fall_back_to_the_cpu_is_caught(trained, monkeypatch):
    """As with the GPU build on a machine with no driver."""
    listed = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    release = ModelFolder(trained).current()
    with pytest.raises(FewhopError, match="cannot start it"):
        Scorer(release, None, RuntimeConfig("onnx", "cuda"))
    assert (
        Scorer(release, None, RuntimeConfig("onnx", "auto")).models["genn"].runtime.device == "cpu"
    )
