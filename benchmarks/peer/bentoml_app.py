"""The MLP as a BentoML service."""

import bentoml

from peer.mlp import Mlp


@bentoml.service(
    workers=1,
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},
    tracing={"excluded_urls": "predict"},
)
class Service:
    def __init__(self) -> None:
        self.mlp = Mlp()

    @bentoml.api
    async def predict(self, features: list[float]) -> list[float]:
        """Async, since the hop to a thread would cost more than the network does."""
        return self.mlp(features)
