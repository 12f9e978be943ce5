"""Hands the nodes that one model is unsure of to another, for a request with a `fallback`."""

from dataclasses import replace

from fewhop.core.inference.messages import PredictRequest, Reply, Timing


class Cascade:
    """`Scorer.predict` runs one model. Its caller runs the second, wherever that one belongs."""

    def __init__(self, request: PredictRequest, first: Reply) -> None:
        self._first, self._places = first, []
        self.model = request.fallback.model if request.fallback else first.model
        self.request: PredictRequest | None = None
        """For `model`, on the same view. None where it has nothing to do."""
        if request.fallback is None or self.model == first.model:
            return
        below, scored = request.fallback.below, request.scored(first)
        self._places = [at for at, p in enumerate(first.predictions) if p.confidence < below]
        if self._places:
            nodes = [scored[at] for at in self._places]
            self.request = request.again(first, nodes=nodes)

    def merged(self, second: Reply | None) -> Reply:
        if second is None:
            return self._first
        predictions = list(self._first.predictions)
        for at, prediction in zip(self._places, second.predictions, strict=True):
            # Two models' embeddings cannot be compared, so all are the first one's.
            predictions[at] = replace(prediction, embedding=predictions[at].embedding)
        times = (vars(reply.timing_ms).values() for reply in (self._first, second))
        timing = Timing(*(round(a + b, 4) for a, b in zip(*times, strict=True)))
        return replace(self._first, predictions=predictions, timing_ms=timing)
