"""The graph, its stores, encoders and releases. Predicting needs nothing else, and no torch."""

from fewhop.core.errors import FewhopError
from fewhop.core.predictor import Predictor

__all__ = ["FewhopError", "Predictor"]
