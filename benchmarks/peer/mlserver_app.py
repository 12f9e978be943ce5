"""The MLP as an MLServer runtime. Started from here, since `mlserver start` has no --port."""

import argparse

import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput

from peer.mlp import Mlp


class Runtime(MLModel):
    async def load(self) -> bool:
        self.mlp = Mlp()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        scores = self.mlp(payload.inputs[0].data.root)
        output = ResponseOutput(name="scores", shape=[1, len(scores)], datatype="FP32", data=scores)
        return InferenceResponse(model_name=self.name, outputs=[output])


async def serve(port: int) -> None:
    settings = Settings(
        host="127.0.0.1",
        http_port=port,
        grpc_port=0,
        debug=False,  # which also turns the access log off
        gzip_enabled=False,
        metrics_endpoint=None,
        parallel_workers=0,  # a worker's queues would cost more than the network does
    )
    await MLServer(settings).start([ModelSettings(name="mlp", implementation=Runtime)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    uvloop.run(serve(parser.parse_args().port))
