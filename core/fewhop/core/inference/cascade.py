"""Hands the nodes that one model is unsure of to another, for a request with a `fallback`."""

from dataclasses import replace

from fewhop.core.inference.messages import PredictRequest, Reply, Timing


class Cascade:
    """The second half of a request, given the `first` reply to it.

    `Scorer.predict` runs one model. Its caller runs the second, on whichever thread that belongs.
    """

    def __init__(self, request: PredictRequest, first: Reply) -> None:
        self._first = first
        self._unsure: list[int] = []
        """The positions of the predictions that the second model makes again."""
        self.model = request.fallback.model if request.fallback else first.model
        self.request: PredictRequest | None = None
        """What to ask `model` on the same view, or None if it has nothing to do."""
        if request.fallback is None or self.model == first.model:
            return
        for position, prediction in enumerate(first.predictions):
            if prediction.confidence < request.fallback.below:
                self._unsure.append(position)
        if self._unsure:
            scored = request.scored(first)
            self.request = request.again(first, nodes=[scored[each] for each in self._unsure])

    def merged(self, second: Reply | None) -> Reply:
        """Return the first reply, with the predictions of the `second` in their places."""
        first = self._first
        if second is None:
            return first
        predictions = list(first.predictions)
        for position, prediction in zip(self._unsure, second.predictions, strict=True):
            # Two models' embeddings cannot be compared, so all are the first one's.
            predictions[position] = replace(prediction, embedding=predictions[position].embedding)
        timing = Timing(
            encode=round(first.timing_ms.encode + second.timing_ms.encode, 4),
            network=round(first.timing_ms.network + second.timing_ms.network, 4),
            total=round(first.timing_ms.total + second.timing_ms.total, 4),
        )
        return replace(first, predictions=predictions, timing_ms=timing)
