"""Gathers a ranking's models into a release. They learnt from pairs, and are judged on lists."""

from dataclasses import replace
from typing import Any

import numpy as np

from fewhop.core.inference.model import Model
from fewhop.core.inference.ranker import Ranker
from fewhop.core.inference.tasks import shown
from fewhop.core.releases.release import TEACHER
from fewhop.core.releases.report import RankingReport, Report
from fewhop.training.data.splits import EvalData
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.evaluation.features import feature_shares, typical_values
from fewhop.training.evaluation.report.wording import Wording
from fewhop.training.evaluation.scores import Answers, sample
from fewhop.training.export import exported
from fewhop.training.pipeline.results import Results
from fewhop.training.ranking.figures import ranking_report


class RankingResults(Results):
    """`Results` explains the methods."""

    def __init__(
        self, setup: TrainSetup, data: EvalData, warnings: list[str], wording: Wording
    ) -> None:
        assert setup.pairing
        super().__init__(replace(setup, data=setup.pairing.lists), data, warnings, wording)
        self._pairing, pairs, none = setup.pairing, setup.data, np.empty(0, np.int32)
        self._pairs = EvalData(data.view, pairs.kind, pairs.examples, pairs.valid, none, none)
        """The validation pairs, on which networks are checked and explained."""
        self._of_pairs: dict[str, Model] = {}
        self._ranking: RankingReport | None = None

    def add_teacher(self, teacher: Teacher) -> None:
        assert teacher.served
        data, model = self.data, self._export(TEACHER, teacher.served)
        answers = self._answers[TEACHER] = self._answers_of(model)
        milliseconds = round(1000 * model.latency(data.view, data.seeds[sample(data)]), 4)
        self._scores[TEACHER] = answers.report(None, latency_ms=milliseconds)

    def report(self, dataset: str, release: int) -> Report:
        return super().report(dataset, release).model_copy(update={"ranking": self._ranking})

    def _exported(self, name: str, trained: Trained) -> tuple[dict[str, bytes], Model]:
        pairs, warn = self._pairs, self._warnings.append
        networks, model = exported(
            name, trained, pairs.view, self._setup, warn, pairs.seeds[pairs.valid]
        )
        model = replace(model, embedding=None, typical=typical_values(model, pairs))
        self._of_pairs[name] = model
        return networks, Ranker.around(model, self._pairing.finder)

    def _answers_of(self, model: Model) -> Answers:
        return Answers(self.data, self._scorer(model)(self.data.view, self.data.scored))

    def _measure_default(self) -> None:
        pairs, model, ranker = self._pairs, self._of_pairs[self.default], self._models[self.default]
        scores, _ = model.score(pairs.view, pairs.seeds[pairs.scored])
        self._feature_shares = feature_shares(model, Answers(pairs, scores))
        assert isinstance(ranker, Ranker)
        chosen = {
            name: each.verdicts(self.data.judged).chosen for name, each in self._answers.items()
        }
        self._ranking = ranking = ranking_report(self.data, ranker, chosen)
        ours = ranking.models[self.default].all.map or 0
        for name, baseline in ranking.baselines.items():
            if (theirs := baseline.all.map or 0) >= ours:
                self._warnings.append(
                    f"{self.default} does no better than a list by {name}: a MAP of "
                    f"{shown('map', ours)} against {shown('map', theirs)}."
                )

    def _manifest_fields(self) -> dict[str, Any]:
        return super()._manifest_fields() | {"ranking": self._pairing.finder}
