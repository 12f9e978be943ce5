"""One random node over HTTP from fewhop, BentoML, MLServer, and PyG's sampled SAGE behind FastAPI.

BentoML and MLServer do no graph work: they get the node's features, and run an MLP whose weights
are random, since only speed is measured. Needs wrk and micromamba. The first run installs the
peers in the cache, from the lists in peer/.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import onnx
import onnxruntime
import orjson

from arguments import folder_parser
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from harness import duration, listening, plain_view, serving
from peer.environments import python_of
from peer.sampled import FANOUT, save_teacher
from wrk import Speed, flat_out

HERE = Path(__file__).parent.resolve()
ROUNDS, SECONDS, CONNECTIONS, NODES = 5, 2, (1, 8, 32), 20_000


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    question: Callable[[int], object]
    is_right: Callable[[np.ndarray, list[Any]], bool]

    def body(self, row: int) -> bytes:
        return orjson.dumps(self.question(row), option=orjson.OPT_SERIALIZE_NUMPY)


def random_mlp(inputs: int, classes: int) -> bytes:
    node, random = onnx.helper.make_node, np.random.default_rng(0)
    nodes, weights, x = [], [], "x"
    for at, shape in enumerate(pairwise([inputs, 256, 256, classes])):
        for name, size in {f"w{at}": shape, f"b{at}": shape[1]}.items():
            values = random.normal(0, shape[0] ** -0.5, size).astype(np.float32)
            weights.append(onnx.numpy_helper.from_array(values, name))
        nodes.append(node("Gemm", [x, f"w{at}", f"b{at}"], [f"z{at}"]))
        nodes.append(node("Relu" if at < 2 else "Softmax", [f"z{at}"], [x := f"h{at}"]))
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["nodes", width])]
        for name, width in (("x", inputs), (x, classes))
    ]
    graph = onnx.helper.make_graph(nodes, "mlp", *ends, weights)
    opsets = [onnx.helper.make_opsetid("", 20)]
    return onnx.helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()


@contextmanager
def started(folder: ModelFolder, view: CsrView, scratch: Path) -> Iterator[list[Server]]:
    scorer = Scorer(folder.current())
    teacher, student = scorer.models["teacher"], scorer.models[scorer.default]
    # No more digits than a data set has, since the peers pay to parse each.
    x = node_inputs(teacher.scaling, view, view.live_rows()).round(6)
    (scratch / "mlp").write_bytes(random_mlp(x.shape[1], len(scorer.manifest.classes)))
    mlp = onnxruntime.InferenceSession(scratch / "mlp")
    save_teacher(scorer, view, scratch / "sage")
    settings = [
        f"PYTHONPATH={HERE}",
        f"PEER_MLP={scratch / 'mlp'}",
        f"PEER_SAGE={scratch / 'sage'}",
        f"BENTOML_HOME={scratch}",
        "BENTOML_DO_NOT_TRACK=true",
        "ORT_DISABLE_TELEMETRY=1",
    ]

    def as_student(rows: np.ndarray, replies: list[Any]) -> bool:
        found = [reply["predictions"][0]["confidence"] for reply in replies]
        return np.allclose(found, student.score(view, Seeds(rows))[0].max(1), atol=1e-4)

    def as_mlp(rows: np.ndarray, scores: list[Any]) -> bool:
        return np.allclose(scores, mlp.run(None, {"x": x[rows]})[0], atol=1e-5)

    def near_teacher(rows: np.ndarray, replies: list[Any]) -> bool:
        same = np.concatenate(replies).argmax(1) == teacher.score(view, Seeds(rows))[0].argmax(1)
        return same.mean() > 0.85

    def tensor(row: int) -> object:
        return {"name": "x", "shape": [1, x.shape[1]], "datatype": "FP32", "data": x[row]}

    with ExitStack() as stack:

        def address(server: Any) -> str:
            return f"http://127.0.0.1:{stack.enter_context(server)[0]}"

        def peer(name: str, command: str, threads: int = 1) -> str:
            env = "env", *settings, f"OMP_NUM_THREADS={threads}", f"MKL_NUM_THREADS={threads}"
            return address(listening(*env, python_of(name), "-m", *command.split()))

        ours = address(serving(folder, "--models", scorer.default))
        bentoml = peer("bentoml", "bentoml serve peer.bentoml_app:Service --host 127.0.0.1 --quiet")
        mlserver = peer("mlserver", "peer.mlserver_app")
        uvicorn = (
            "uvicorn peer.sage_app:app --loop uvloop --http httptools --log-level warning "
            "--no-access-log --no-proxy-headers --no-server-header"
        )
        yield [
            Server(
                f"fewhop, `{scorer.default}` on the graph",
                f"{ours}/v1/predict",
                lambda row: {"nodes": [view.id(row)]},
                as_student,
            ),
            Server(
                "MLServer, an MLP with no graph",
                f"{mlserver}/v2/models/mlp/infer",
                lambda row: {"inputs": [tensor(row)]},
                lambda rows, replies: as_mlp(rows, [r["outputs"][0]["data"] for r in replies]),
            ),
            Server(
                "BentoML, an MLP with no graph",
                f"{bentoml}/predict",
                lambda row: {"features": x[row]},
                as_mlp,
            ),
            *(
                Server(
                    f"FastAPI and PyG, SAGE at fan-out {FANOUT}, {cores}",
                    f"{peer('pyg', uvicorn, threads)}/predict",
                    lambda row: {"rows": [row]},
                    near_teacher,
                )
                for cores, threads in {"one thread": 1, "every core": os.cpu_count()}.items()
            ),
        ]


def check(server: Server, rows: np.ndarray) -> None:
    """Also warms it up. BentoML takes connections before its worker is ready, hence the timeout."""
    headers = {"Content-Type": "application/json"}
    with httpx.Client(headers=headers, timeout=120, trust_env=False) as client:
        replies = [client.post(server.url, content=server.body(row)) for row in rows.tolist()]
    answers = [reply.raise_for_status().json() for reply in replies]
    assert server.is_right(rows, answers), f"{server.name}: wrong answers"


def measure(server: Server, rows: np.ndarray, connections: int) -> Speed:
    time.sleep(0.2)  # the last server may still be answering its queue
    return flat_out(server.url, map(server.body, rows.tolist()), SECONDS, connections)


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    folder = given.folder
    view, random = plain_view(folder), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, started(folder, view, Path(scratch)) as servers:
        for server in servers:
            check(server, random.permutation(view.live_rows())[:200])
        found = np.empty((ROUNDS, len(CONNECTIONS), len(servers), 3))
        for turn, level in np.ndindex(found.shape[:2]):
            rows = random.permutation(view.live_rows())[:NODES]
            found[turn, level] = [measure(server, rows, CONNECTIONS[level]) for server in servers]
    medians, tails, rates = np.median(found, axis=0).T
    medians, tails, rates = medians[:, 0], tails[:, 0], rates.max(1)
    rows = [
        [
            server.name,
            duration(medians[index]),
            f"{medians[index] / medians[0]:.2f}",
            duration(tails[index]),
            f"{rates[index]:,.0f}/s",
            f"{rates[0] / rates[index]:.1f}",
        ]
        for index, server in enumerate(servers)
    ]
    header = ["One node", "Median", "Ratio to fewhop's", "p99", "Rate", "fewhop's, as a ratio"]
    print(f"{', '.join(rows[0])}\n")  # The manual gives fewhop's own time once, by over_http.py.
    given.page.table("other-servers", header, rows[1:])


if __name__ == "__main__":
    main()
