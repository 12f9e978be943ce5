"""What a training run does differently on a plain graph, on linked tables and for a ranking.

`recipe_for` chooses once, and the rest of the pipeline is the same for all.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar

from fewhop.core.errors import FewhopError, listed, option
from fewhop.core.schema.graph import GraphSchema
from fewhop.training.data.row_scaling import LinkedRules
from fewhop.training.data.scaling import InputRules, PlainRules
from fewhop.training.data.splits import EvalData, TrainData, with_every_label
from fewhop.training.engine import distributed
from fewhop.training.engine.types import Distil, Teacher, TrainSetup
from fewhop.training.evaluation.report import wording
from fewhop.training.features.search import find_plan
from fewhop.training.pipeline.ranking_results import RankingResults
from fewhop.training.pipeline.results import Results
from fewhop.training.ranking.pairs import paired, pairs_of
from fewhop.training.ranking.plan import given_features
from fewhop.training.ranking.walks import fit_finder
from fewhop.training.settings import FeatureSettings, Settings
from fewhop.training.students.context import train_context
from fewhop.training.students.epic.model import train_epic
from fewhop.training.students.epic.typed import train_typed_epic
from fewhop.training.students.features import train_feature_tutor, train_features
from fewhop.training.students.genn import train_genn
from fewhop.training.students.history import train_history, train_history_tutor
from fewhop.training.students.mlp import Plain, train_plain
from fewhop.training.students.ranker import train_ranker, train_ranking_tutor
from fewhop.training.teachers.assistants import with_assistants
from fewhop.training.teachers.blending import GNN, TrainMember, train_blend
from fewhop.training.teachers.depth import best_teacher
from fewhop.training.teachers.kinds import with_defaults
from fewhop.training.teachers.trees import train_trees
from fewhop.training.teachers.typed import train_typed_gnn

log = logging.getLogger(__name__)


class Recipe(ABC):
    """The inputs, the teacher and the students that suit one layout of graph."""

    words: ClassVar[wording.Wording]
    results: ClassVar[type[Results]] = Results
    all_students: ClassVar[Mapping[str, Distil]]
    tunes_teacher: ClassVar[bool] = True
    """Whether the teacher reads the section [teacher], which tuning varies."""
    _unfit: ClassVar[str]
    """This says why another student cannot be trained, after its name."""

    def students(self, settings: Settings) -> dict[str, Distil]:
        """Return the students that the settings ask for, which by default are all."""
        names: list[str] = list(settings.students or self.all_students)
        for name in names:
            if name not in self.all_students:
                reason = self._unfit.format(graph=option("graph"))
                raise FewhopError(
                    f"{option('students')}: {name} {reason}. "
                    f"Choose from: {listed(self.all_students)}."
                )
        return {name: self.all_students[name] for name in names}

    def check(self, settings: Settings, brings_teacher: bool) -> None:
        """Refuse settings that do not suit such a graph, before any time is spent on it."""
        self.students(settings)

    @abstractmethod
    def input_rules(self, settings: Settings) -> InputRules:
        """Return the rules by which columns become the networks' inputs."""

    @abstractmethod
    def size_in_words(self, data: EvalData) -> str:
        """Describe the dataset's size for the log."""

    def warnings(self, setup: TrainSetup, brings_teacher: bool) -> list[str]:
        """Return what a user should know about this run's models before they are trained."""
        return []

    def planned(self, setup: TrainSetup) -> TrainSetup:
        """Return the setup with anything that is chosen once for all of its models."""
        return setup

    @abstractmethod
    def train_teacher(self, setup: TrainSetup) -> Teacher:
        """Train the teacher that the settings describe."""

    def assisted(self, setup: TrainSetup, teacher: Teacher, baseline: Plain | None) -> Teacher:
        """Return the teacher with anything else that students should learn from."""
        return teacher

    def train_baseline(self, setup: TrainSetup) -> Plain | None:
        """Train an MLP on the features alone, if there is one to compare the students with."""
        return None

    def with_every_label(self, setup: TrainSetup, data: EvalData) -> TrainData:
        """Return what a refit learns from."""
        return with_every_label(setup.data, data)


class PlainRecipe(Recipe):
    """Any of the teachers, with GENN, EPIC and the context student."""

    words = wording.NODES
    all_students: ClassVar = {"genn": train_genn, "epic": train_epic, "context": train_context}
    _unfit = "needs linked tables, which {graph} describes"

    def input_rules(self, settings: Settings) -> InputRules:
        if settings.features.add or settings.features.forbid:
            raise FewhopError(
                f"[features] is for linked tables. Leave a column out with {option('ignore')}."
            )
        return PlainRules()

    def size_in_words(self, data: EvalData) -> str:
        schema = data.view.schema
        columns = schema.entity_table().features.features
        return f"{schema.size_in_words(*data.view.size)}, {columns:,} columns"

    def warnings(self, setup: TrainSetup, brings_teacher: bool) -> list[str]:
        if not setup.data.csr_view.feature_schema.edge_columns:
            return []
        if not brings_teacher and with_defaults(setup).conv == "gen":
            return []
        return [f"No model of this run reads the edge features. {option('teacher')} revgnn does."]

    def train_teacher(self, setup: TrainSetup) -> Teacher:
        return best_teacher(setup)

    def assisted(self, setup: TrainSetup, teacher: Teacher, baseline: Plain | None) -> Teacher:
        return with_assistants(setup, teacher, baseline)

    def train_baseline(self, setup: TrainSetup) -> Plain | None:
        return train_plain(setup) if setup.scaling.inputs and len(setup.data.train) > 2 else None


class LinkedRecipe(Recipe):
    """A plan of named features, a blend as the teacher, and three students."""

    words = wording.ROWS
    all_students: ClassVar = {
        "epic": train_typed_epic,
        "history": train_history,
        "features": train_features,
    }
    _unfit = "cannot read linked tables"

    def check(self, settings: Settings, brings_teacher: bool) -> None:
        super().check(settings, brings_teacher)
        if brings_teacher or settings.teacher.kind != "sage":
            raise FewhopError(
                "The teacher of linked tables is sage, which alone knows their types and times. "
                "Leave the teacher out."
            )
        if settings.protocol == "strict":
            raise FewhopError(
                f"{option('protocol', 'strict')} is for plain graphs. Linked tables are split as "
                "their task says."
            )

    def input_rules(self, settings: Settings) -> InputRules:
        return LinkedRules(forbidden=settings.features.forbid)

    def size_in_words(self, data: EvalData) -> str:
        return f"{data.view.schema.size_in_words(*data.view.size)}, {len(data.examples):,} examples"

    def planned(self, setup: TrainSetup) -> TrainSetup:
        log.info("Searching for features")
        return replace(setup, plan=distributed.broadcast(lambda: find_plan(setup)))

    def train_teacher(self, setup: TrainSetup) -> Teacher:
        members: dict[str, TrainMember] = {
            GNN: train_typed_gnn,
            "trees": train_trees,
            "features": train_feature_tutor,
            "history": train_history_tutor,
        }
        if setup.data.examples.task.timed:
            # Where the world has moved on since the first labels, this one earns the larger share.
            members["recent"] = partial(train_feature_tutor, recency=3.0)
        return train_blend(setup, members)


class RankingRecipe(LinkedRecipe):
    """Walks find the candidates, and the models learn to order each row's.

    They read only named features, since dozens of pairs are scored for each row. Boosted trees
    ordered them less well than these networks, so the teacher has none.
    """

    results = RankingResults
    all_students: ClassVar = {"features": train_ranker}
    tunes_teacher = False
    _unfit = "cannot rank"
    _smaller = FeatureSettings(most=18, hidden=64, dropout=0, learning_rate=0.004)

    def planned(self, setup: TrainSetup) -> TrainSetup:
        log.info("Choosing the walks that find candidates")
        finder = distributed.broadcast(lambda: fit_finder(setup))
        features = setup.settings.features.defaulting_to(self._smaller)
        settings = setup.settings.model_copy(update={"features": features})
        setup = paired(replace(setup, settings=settings), finder)
        log.info("Searching for features")
        given = given_features(setup)
        return replace(setup, plan=distributed.broadcast(lambda: find_plan(setup, given)))

    def train_teacher(self, setup: TrainSetup) -> Teacher:
        recencies = {"features": 0.0, "lately": 1.5, "recent": 3.0}
        members: dict[str, TrainMember] = {
            name: partial(train_ranking_tutor, number=number, recency=recency)
            for number, (name, recency) in enumerate(recencies.items(), 1)
        }
        return train_blend(setup, members)

    def with_every_label(self, setup: TrainSetup, data: EvalData) -> TrainData:
        assert setup.pairing
        lists = with_every_label(setup.pairing.lists, data)
        return pairs_of(setup, replace(setup.pairing, lists=lists))


def recipe_for(schema: GraphSchema) -> Recipe:
    """Return the recipe for a graph of this shape, and for its task."""
    if schema.task().kind == "ranking":
        return RankingRecipe()
    return PlainRecipe() if schema.plain else LinkedRecipe()
