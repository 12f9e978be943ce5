"""The graph, its stores, encoders and releases. Predicting needs nothing else, and no torch."""

from typing import TYPE_CHECKING, Any

from fewhop.core.errors import FewhopError
from fewhop.core.inference.messages import (
    MultiPrediction,
    Prediction,
    RankedPrediction,
    Reply,
    ValuePrediction,
)

if TYPE_CHECKING:
    from fewhop.core.predictor import Predictor

__all__ = [
    "FewhopError",
    "MultiPrediction",
    "Prediction",
    "Predictor",
    "RankedPrediction",
    "Reply",
    "ValuePrediction",
]


def __getattr__(name: str) -> Any:
    """`Predictor` brings in Numba and ONNX Runtime, which the client does not need."""
    if name != "Predictor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fewhop.core.predictor import Predictor

    return Predictor
