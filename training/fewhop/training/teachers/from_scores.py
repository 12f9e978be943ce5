"""Any model's predictions, in a table by node id, as the teacher."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.tasks.base import TaskKind
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.jit import Array
from fewhop.core.schema.labels import class_mask, members
from fewhop.training.data.columns.labels import read_labels
from fewhop.training.data.columns.reader import ColumnReader
from fewhop.training.data.dataset.edge_list.nodes import Nodes
from fewhop.training.data.sources import headers
from fewhop.training.data.sources.files import Workspace, translated
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Table, key
from fewhop.training.data_options import Options

_WORD = "(?:p|pr|prob|proba|probs|probability|probabilities|scores?|logits?|pred|class|label)"
_PREDICTED = "prediction", "predicted", "pred", "predicted_label", "predicted_class", "y_pred"
_LABELS = "label", "class"  # beside a prediction or a score, these may be the truth


def read_scores(source: Any, view: CsrView, kind: TaskKind, warnings: list[str]) -> Array:
    """Scores [rows, classes] or values [rows, 1], with NaN for each node that the table lacks."""
    reading = Reading(Options(), live=view)

    def known(row: list[str]) -> bool:
        names_classes = bool(kind.classes) and set(kind.classes) <= set(row[1:])
        return headers.is_node_header(reading.options, row) or names_classes

    with Workspace() as workspace, translated("The teacher's scores"):
        table = workspace.open(source, "The teacher's scores", known, reading)
        headers.settle(table, known(table.first_row or []), 1, [], reading)
        nodes = Nodes(table, None, reading, first=True)
        ids = [node_id for (node_id,) in table.rows(nodes.id)]
        rows = np.array([-1 if (row := view.row(i)) is None else row for i in ids], np.int64)
        if not (rows >= 0).any():
            raise FewhopError(
                f"{table.name} and the graph share no id. One has {listed(map(quoted, ids[:3]))}, "
                f"and the other {quoted(view.id(0))}."
            )
        columns = _Columns(table, nodes.unread, reading)
        found = columns.scores(kind) if isinstance(kind, Classification) else columns.values()
    unused = [table.headings[index] for index in nodes.unread if index not in columns.used]
    if names := [quoted(each.name) for each in unused if each.declared != "index"]:
        used = listed(quoted(table.headings[index].name) for index in sorted(columns.used))
        reading.warn(f"{table.name}: read the scores from {used}, and left out {listed(names)}.")
    scores = np.full((view.rows, found.shape[1]), np.nan, np.float32)
    scores[rows[rows >= 0]] = found[rows >= 0]
    scores[np.isnan(scores).any(1)] = np.nan
    if strangers := int((rows < 0).sum()):
        reading.warn(f"{table.name}: left out {counted(strangers, 'id')} that the graph lacks.")
    if lacking := int(np.isnan(scores[:, 0]).sum()):
        reading.warn(f"{table.name} has no scores for {counted(lacking, 'node')} of the graph.")
    warnings += reading.warnings
    return scores


@dataclass
class _Columns:
    table: Table
    unread: list[int]
    reading: Reading
    used: set[int] = field(default_factory=set)

    def scores(self, kind: Classification) -> Array:
        found = {name: self._column_of(name) for name in kind.names}
        given = [name for name in kind.names if found[name] is not None]
        if set(kind.classes) <= set(given):
            values = np.hstack([self._numbers(found[name]) for name in given])
            return self._normalised(kind, values, list(range(len(kind.classes))))
        if kind.rarer is not None and len(given) == 1 and given[0] in kind.classes:
            return self._one_sided(found[given[0]], kind.classes.index(given[0]))
        if not given and (scores := self._from_unnamed(kind)) is not None:
            return scores
        lacking = [quoted(name) for name in kind.classes if name not in given]
        raise FewhopError(
            f"{self.table.columns()}, and no column for the class {listed(lacking, 5)}. Give a "
            "column of scores for each class, named as the class, or a column label. One column "
            f"score will do for two classes, with {option('positive_class')}."
        )

    def values(self) -> Array:
        """From the column that is named as a prediction, or else the only one."""
        table = self.table
        others = [index for index in self.unread if table.headings[index].declared != "index"]
        named = [
            index
            for name in (*_PREDICTED, "value")
            for index in others
            if table.find(name) == index
        ]
        if not named and len(others) != 1:
            raise FewhopError(f"{table.columns()}. Name that of the predicted numbers prediction.")
        self.used.add(position := (named or others)[0])
        return ColumnReader(table, position, self.reading, None).as_number().values

    def _from_unnamed(self, kind: Classification) -> Array | None:
        """From a column that names no class: a list, the score of one of two, or else a label."""
        table = self.table
        predicted, labels = (
            [
                index
                for index in map(table.find, names)
                if index is not None and index in self.unread
            ]
            for names in (_PREDICTED, _LABELS)
        )
        fractions = [index for index in predicted if self._holds_scores(kind, index)]
        predicted = [index for index in predicted if index not in fractions]
        plain = [
            index for index in self.unread if re.fullmatch(_WORD, key(table.headings[index].name))
        ]
        scored = [index for index in plain + fractions if index not in predicted + labels]
        positive = kind.decision.positive
        if positive is None and kind.classes in (("0", "1"), ("false", "true")):
            positive = 1
        for index in scored:
            width = ColumnReader(table, index, self.reading, None).as_numbers().values.shape[1]
            if width > 1 and set(kind.names) == set(map(str, range(width))):
                return self._normalised(kind, self._numbers(index), list(map(int, kind.classes)))
            if width > 1 or predicted:
                continue
            if labels:
                score, label = (quoted(table.headings[each].name) for each in (index, labels[0]))
                raise FewhopError(
                    f"{table.name}: if {score} is how sure the model is of {label}, name it "
                    f"confidence. If {label} is the truth, remove it."
                )
            if kind.rarer is not None and positive is not None:
                return self._one_sided(index, positive)
        return self._from_labels(kind, (predicted + labels)[0]) if predicted or labels else None

    def _holds_scores(self, kind: Classification, position: int) -> bool:
        """Unlike the class 1.0, the score 0.93 has a fraction."""
        values = set(self.table.cells(position).values) - set(kind.names)
        return any(re.fullmatch(r"-?\d*[.,]0*[1-9]\d*", value) for value in values)

    def _column_of(self, name: str) -> Any:
        """Such as fraud, p_fraud or fraud_score."""
        headings, part = self.table.headings, name.lower()
        names = {
            index: headings[index].name
            for index in self.unread
            if part in headings[index].name.lower()
        }
        around = rf"(?i:{_WORD}[ _.(\[]*)*{re.escape(name)}(?i:[)\]]|[ _.]{_WORD})?"
        for pattern in (re.escape(name), around, f"(?i:{around})"):
            if len(found := [index for index in names if re.fullmatch(pattern, names[index])]) == 1:
                return found[0]
        return None

    def _numbers(self, position: int) -> Array:
        self.used.add(position)
        return ColumnReader(self.table, position, self.reading, None).as_numbers().values

    def _normalised(self, kind: Classification, values: Array, learnt: list[int]) -> Array:
        """The scores of the columns `learnt`, from probabilities, or else from logits."""
        known = values[~np.isnan(values).any(1)]
        within = bool(((known >= 0) & (known <= 1)).all())
        if kind.activation == "sigmoid":
            return np.asarray((values if within else expit(values))[:, learnt])
        sums = known.sum(1)
        if (known >= 0).all() and any(np.allclose(sums, total, rtol=0.05) for total in (1, 100)):
            return np.asarray(softmax(np.log(values[:, learnt] + 1e-30), axis=1))
        if within:
            raise FewhopError(
                f"{self.table.name}: the scores look like probabilities, but a row's add up to "
                f"{sums[np.abs(sums - 1).argmax()]:.3g}. Check that its classes are the dataset's."
            )
        return np.asarray(softmax(values[:, learnt], axis=1))

    def _one_sided(self, position: int, side: int) -> Array:
        values = self._numbers(position)[:, 0]
        if np.nanmin(values) < 0 or np.nanmax(values) > 1:
            if np.nanmin(values) >= 0:
                raise FewhopError(f"{self.table.name}: scores must lie from 0 to 1, or be logits.")
            values = expit(values)
        return np.stack([values, 1 - values][:: -1 if side else 1], 1)

    def _from_labels(self, kind: Classification, position: int) -> Array:
        """With any confidence on the label, and the rest spread evenly."""
        table = self.table
        self.used.add(position)
        labels, codes = read_labels(table, [position], self.reading)
        for name in sorted({n for label in labels for n in members(label)} - set(kind.names)):
            raise table.refusal(position, name, f"which is none of: {listed(kind.names)}.")
        chosen = class_mask(labels, kind.names, codes)
        chosen, sure = chosen[:, : len(kind.classes)], np.ones((len(codes), 1))
        if kind.activation == "sigmoid":
            return np.where(codes[:, None] >= 0, chosen, np.nan)
        if (index := table.find("confidence")) is not None:
            sure = self._numbers(index)
            if np.nanmin(sure) < 0 or np.nanmax(sure) > 1:
                raise FewhopError(f"{table.name}: each confidence must lie from 0 to 1.")
        scores = np.where(chosen, sure, (1 - sure) / (len(kind.classes) - 1))
        return np.where(chosen.any(1, keepdims=True), scores, np.nan)
