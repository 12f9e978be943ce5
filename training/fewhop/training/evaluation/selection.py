"""Chooses the default student, and says when the students are not worth serving.

It reads only validation nodes. No student was distilled on those, so they stand for unseen ones.
"""

from collections.abc import Mapping

from fewhop.core.releases.report import shown
from fewhop.training.evaluation.paired import Gap, gap
from fewhop.training.evaluation.scores import Answers

NEAR = 0.02
_MOST_GIVEN_UP = 0.005
"""For speed. With few validation nodes, a standard error alone would give away several points."""


def default_student(students: Mapping[str, Answers], seconds: Mapping[str, float]) -> str:
    """The fastest that is within one standard error of the best, and half a point."""
    best = _best(students)
    level = [
        name
        for name, each in students.items()
        if each is best or (behind := _gap(best, each)).size <= min(behind.error, _MOST_GIVEN_UP)
    ]
    return min(level, key=seconds.__getitem__)


def cautions(
    students: Mapping[str, Answers], teacher: Answers | None, mlp: Answers | None
) -> list[str]:
    best, found = _best(students), []
    valid, metric = best.data.valid, best.data.spec.metric

    def against(other: Answers) -> str:
        theirs, ours = (shown(metric, each.figure(valid)) for each in (other, best))
        return f"{theirs} against {ours} on the validation nodes"

    if teacher and len(teacher.on(valid)[0]) == len(valid):
        behind = _gap(teacher, best)
        if behind.size > max(NEAR, 2 * behind.error):
            handing = ", or hand unsure nodes to the teacher with a request's fallback"
            found.append(
                f"No student comes near the teacher: it has {against(teacher)}. "
                f"Try --tune{'' if best.decision.knots else handing}."
            )
    if mlp and (ahead := _gap(best, mlp)).size <= ahead.error:
        found.append(
            f"A plain MLP on the features alone does as well as any student: {against(mlp)}. "
            "The edges may say little about this label."
        )
    return found


def _best(students: Mapping[str, Answers]) -> Answers:
    return max(students.values(), key=lambda each: each.score(each.data.valid) or 0)


def _gap(first: Answers, second: Answers) -> Gap:
    data = first.data
    truth = data.spec.truth(data.codes[data.valid])
    found = gap(data.spec, first.verdicts(data.valid), second.verdicts(data.valid), truth)
    return found or Gap(0, 0)
