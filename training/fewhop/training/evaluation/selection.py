"""Chooses the default student, and says when the students are not worth serving.

It reads only validation nodes. No student was distilled on those, so they stand for unseen ones.
"""

from collections.abc import Mapping
from typing import NamedTuple

from fewhop.core.errors import option
from fewhop.core.inference.tasks import shown
from fewhop.training.evaluation.paired import Gap, gap
from fewhop.training.evaluation.scores import Answers

NEAR = 0.02
_MOST_GIVEN_UP = 0.005
"""At most so much is given up for speed. On few examples, a standard error is several points."""
_NAMED = "features"
_POSITIONAL = "genn"
"""It knows a node's surroundings only by the nodes that it was trained on, so it fails on new
communities. Validation nodes lie in the old ones, and cannot show that."""
_CLEAR_LEAD, _CLEAR_ERRORS = 0.01, 2
"""So it is chosen only with a lead of over a point, and over this many paired standard errors."""


class Choice(NamedTuple):
    """The default student, and why it is that one."""

    name: str
    reason: str
    """This is in whole sentences, for the report."""


def default_student(students: Mapping[str, Answers], seconds: Mapping[str, float]) -> Choice:
    """Choose genn if it clearly beats every other student, and otherwise the fastest of the others
    that is level with their best."""
    if len(students) == 1:
        return Choice(next(iter(students)), "It is the only student that was trained.")
    if _NAMED in students and (preferred := _named_unless_beaten(students)):
        return preferred
    others = {name: each for name, each in students.items() if name != _POSITIONAL}
    choice = _fastest_of_the_best(others, seconds)
    if _POSITIONAL not in students:
        return choice
    leads = [_gap(students[_POSITIONAL], each) for each in others.values()]
    scores = _compared(students, _POSITIONAL, _best_name(others))
    if all(lead.size > max(_CLEAR_LEAD, _CLEAR_ERRORS * lead.error) for lead in leads):
        return Choice(
            _POSITIONAL,
            f"It clearly beats every other student on the validation nodes: {scores}. If the graph "
            f"grows by whole new communities, {choice.name} is safer.",
        )
    return Choice(
        choice.name,
        f"{choice.reason} {_POSITIONAL} does poorly on new communities, so it is chosen only where "
        f"it clearly wins on the validation nodes, and here {scores}.",
    )


def _named_unless_beaten(students: Mapping[str, Answers]) -> Choice | None:
    """Choose the student on named features, unless another is ahead by more than the noise."""
    rival = _best_name({name: each for name, each in students.items() if name != _NAMED})
    lead, scores = _gap(students[rival], students[_NAMED]), _compared(students, _NAMED, rival)
    if lead.size > max(_MOST_GIVEN_UP, _CLEAR_ERRORS * lead.error):
        return None
    return Choice(
        _NAMED,
        "It gives its reasons by name, and no other student clearly beats it on the validation "
        f"nodes, where {scores}.",
    )


def _fastest_of_the_best(students: Mapping[str, Answers], seconds: Mapping[str, float]) -> Choice:
    """Choose the fastest that is within one standard error of the best, and half a point."""
    if len(students) == 1:
        return Choice(next(iter(students)), f"It is the only student besides {_POSITIONAL}.")
    best = _best_name(students)
    behind = {name: _gap(students[best], each) for name, each in students.items() if name != best}
    level = [name for name, by in behind.items() if by.size <= min(by.error, _MOST_GIVEN_UP)]
    fastest = min([best, *level], key=seconds.__getitem__)
    if fastest != best:
        return Choice(
            fastest,
            f"It is faster than {best}, and level with it on the validation nodes: "
            f"{_compared(students, fastest, best)}.",
        )
    second = _best_name({name: students[name] for name in behind})
    scores = _compared(students, best, second)
    return Choice(best, f"It leads {' and '.join(behind)} on the validation nodes, where {scores}.")


def _compared(students: Mapping[str, Answers], first: str, second: str) -> str:
    data = students[first].data
    ours, theirs = (
        shown(data.kind.metric, students[n].figure(data.valid)) for n in (first, second)
    )
    return f"{first} scores {ours} and {second} {theirs}"


def cautions(
    students: Mapping[str, Answers], teacher: Answers | None, mlp: Answers | None
) -> list[str]:
    """Warn if the students are far behind the teacher, or no better than a plain MLP."""
    best, found = students[_best_name(students)], []
    valid, metric = best.data.valid, best.data.kind.metric

    def against(other: Answers) -> str:
        theirs, ours = (shown(metric, each.figure(valid)) for each in (other, best))
        return f"{theirs} against {ours} on the validation nodes"

    if teacher and len(teacher.on(valid)[0]) == len(valid):
        behind = _gap(teacher, best)
        if behind.size > max(NEAR, 2 * behind.error):
            remedy = f"Try {option('tune')}"
            if best.data.kind.decision.has_confidence:
                remedy += ", or hand unsure nodes to the teacher with a request's fallback"
            found.append(f"No student comes near the teacher: it has {against(teacher)}. {remedy}.")
    if mlp and (ahead := _gap(best, mlp)).size <= ahead.error:
        found.append(
            f"A plain MLP on the features alone does as well as any student: {against(mlp)}. "
            "The edges may say little about this label."
        )
    return found


def _best_name(students: Mapping[str, Answers]) -> str:
    return max(students, key=lambda name: students[name].score(students[name].data.valid) or 0)


def _gap(first: Answers, second: Answers) -> Gap:
    data = first.data
    truth = data.truth(data.valid)
    found = gap(data.kind, first.verdicts(data.valid), second.verdicts(data.valid), truth)
    return found or Gap(0, 0)
