"""How a service is set up. The command line and `create_app` both end here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fewhop.core.decisions.folder import Retention
from fewhop.core.errors import FewhopError
from fewhop.core.runtimes import RuntimeConfig
from fewhop.service.keys import Keys


@dataclass(frozen=True)
class Settings:
    store: str | None = field(default=None, repr=False)
    models: Sequence[str] | None = None
    compact_after: int | None = None
    target: RuntimeConfig = field(default_factory=RuntimeConfig)
    keys: Keys = field(default_factory=Keys)
    max_queue: int = 256
    """How many requests a queue holds."""
    max_wait: float = 2.0
    """The seconds that a request may wait in a queue."""
    shadow: float = 0.0
    """The share of the students' requests that also goes to the teacher."""
    access_log: bool = False
    trace: bool = False
    decision_log: Path | None = None
    retention: Retention = field(default_factory=Retention)
    """Of the decision log."""

    def __post_init__(self) -> None:
        if self.max_queue < 1:
            raise FewhopError(f"--max-queue must be 1 or more, not {self.max_queue}.")
        if not 0 < self.max_wait < math.inf:
            raise FewhopError(f"--max-wait must be a positive number, not {self.max_wait}.")
        if not 0 <= self.shadow <= 1:
            raise FewhopError(f"--shadow must be a share from 0 to 1, not {self.shadow}.")
