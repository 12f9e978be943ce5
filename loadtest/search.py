"""What it means to sustain a rate, and the search for the highest."""

import math
from collections.abc import Callable
from dataclasses import dataclass

MAY_LOSE = 0.01
MAY_LAG = 0.05
"""Of a step's length. A server that is this share too slow ends the step that far behind."""
LIGHT = 1 / 3
PRECISION = 1.07
BUSY = 0.9
REQUESTS = 200
LONGEST, BUDGET, TRIES = 7, 35, 8
"""The longest step and all of a search's steps, in shortest steps; and the most steps."""


@dataclass(frozen=True)
class Step:
    """Requests at one rate. Times are in seconds."""

    rate: float
    seconds: float
    answered: int
    lost: int
    """Failed, or dropped for want of a free connection."""
    throughput: float
    """Answers a second, until the last one came."""
    p50: float
    p99: float
    server_busy: float
    generator_busy: float


@dataclass(frozen=True)
class Curve:
    """One model's steps in the order they ran. The first is the light one."""

    steps: tuple[Step, ...]

    @property
    def light(self) -> Step:
        return self.steps[0]

    def p99_limit(self, step: Step) -> float:
        return self.light.p99 + MAY_LAG * step.seconds

    def sustained(self, step: Step) -> bool:
        kept = step.answered > 0 and step.lost <= MAY_LOSE * (step.answered + step.lost)
        return kept and step.p99 <= self.p99_limit(step)

    @property
    def best(self) -> Step | None:
        return max(filter(self.sustained, self.steps), key=lambda step: step.rate, default=None)

    @property
    def too_fast(self) -> Step | None:
        """The slowest step above the best."""
        floor = self.best.rate if self.best else 0
        above = (step for step in self.steps if step.rate > floor)
        return min(above, key=lambda step: step.rate, default=None)

    @property
    def limit(self) -> str:
        """What kept the rate from being higher."""
        if not (step := self.too_fast):
            return "not reached"
        if step.generator_busy >= BUSY:
            return "load generator"
        return "server" if step.server_busy >= BUSY else "unclear"


def search(measure: Callable[[float, float], Step], guess: float, shortest: float) -> Curve:
    """Bracket the highest sustained rate, starting from `guess`, and bisect.

    `measure` takes a rate and a number of seconds. A slow model's steps are longer, to hold
    REQUESTS each, and it gets fewer of them.
    """

    def length(rate: float) -> float:
        return round(min(max(REQUESTS / rate, shortest), LONGEST * shortest), 1)

    curve = Curve((measure(LIGHT * guess, length(LIGHT * guess)),))
    rate, stride, left = 0.9 * guess, 1.2, BUDGET * shortest
    for _ in range(TRIES):
        if not curve.best or (left := left - length(rate)) < 0:
            break
        curve = Curve((*curve.steps, measure(rate, length(rate))))
        low, high = curve.best.rate, curve.too_fast.rate if curve.too_fast else math.inf
        if high / low <= PRECISION:
            break
        # The light step is far below, so come down by strides until the middle is nearer.
        rate = max(high / stride, math.sqrt(low * high)) if curve.too_fast else low * stride
        stride *= 1.2
    return curve
