"""How a service is set up. Each setting is declared here, and nowhere else.

It is a keyword of `create_app`, and `fewhop serve` makes a flag and a variable of it: `max_queue`
is also `--max-queue` and FEWHOP_MAX_QUEUE. The command line imports this module as it starts, so
it must import nothing that only a server needs.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from fewhop.core.decisions.folder import Retention
from fewhop.core.errors import FewhopError, option
from fewhop.core.runtimes import Device, RuntimeConfig, RuntimeName
from fewhop.service.keys import Keys


class Help(NamedTuple):
    """What `fewhop serve --help` says of a setting."""

    text: str
    metavar: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)  # It holds keys, and perhaps a password.
class Settings:
    """The settings of one service. Making it checks them, and raises FewhopError."""

    store: str | None = None
    """The URL of the store. By default it is the one that the model folder remembers."""
    models: Annotated[Sequence[str] | str | None, Help("By default, all.", "NAME,...")] = None
    default_task: Annotated[
        str | None, Help("Among several tasks, the one for requests that name none.", "NAME")
    ] = None
    seed: Annotated[bool, Help("Refuse to start on an empty store.")] = True
    """Whether the model folder may fill an empty store. Its flag is `--no-seed`."""
    compact_after: Annotated[
        int | None,
        Help("0 for never. By default, when the log reaches a quarter of the snapshot.", "CHANGES"),
    ] = None
    device: Annotated[Device, Help("auto takes CUDA if it starts.")] = "cpu"
    runtime: Annotated[RuntimeName, Help("torchscript needs torch.")] = "onnx"
    api_key: Annotated[str | None, Help("Needed to read and to write.", "KEY,...")] = None
    read_key: Annotated[str | None, Help("Allows all but changes.", "KEY,...")] = None
    no_key: Annotated[
        bool, Help("Allow serving beyond loopback with no key, and take an empty key for none.")
    ] = False
    allowed_hosts: Annotated[
        str | None,
        Help("With no key, the domain names that requests may use. * is a wildcard.", "NAME,..."),
    ] = None
    max_queue: Annotated[int, Help("Requests that may wait for a model.", "N")] = 256
    max_wait: Annotated[float, Help("The longest wait in a queue.", "SECONDS")] = 2.0
    shadow: Annotated[
        float,
        Help(
            "Put this share of the students' requests to the teacher too, for the metrics.", "SHARE"
        ),
    ] = 0.0
    access_log: Annotated[bool, Help("Log each request.")] = False
    trace: Annotated[bool, Help("Send traces to OTEL_EXPORTER_OTLP_ENDPOINT.")] = False
    decision_log: Annotated[
        str | os.PathLike[str] | None, Help("Record each prediction in this folder.", "DIR")
    ] = None
    decision_log_size: Annotated[str, Help("Past it, the oldest are deleted.", "SIZE")] = "10GB"
    decision_log_age: Annotated[str, Help("How long a decision is kept.", "TIME")] = "90d"

    keys: Keys = field(init=False)
    """The keys and the hosts, which by default are those of the environment."""
    retention: Retention = field(init=False)
    """The limits of the decision log."""

    def __post_init__(self) -> None:
        keys = Keys.from_options(
            api_key=self.api_key,
            read_key=self.read_key,
            hosts=self.allowed_hosts,
            no_key=self.no_key,
        )
        object.__setattr__(self, "keys", keys)
        retention = Retention.of(self.decision_log_size, self.decision_log_age)
        object.__setattr__(self, "retention", retention)
        if self.compact_after is not None and self.compact_after < 0:
            raise _refusal("compact_after", "0 or more", self.compact_after)
        if self.max_queue < 1:
            raise _refusal("max_queue", "1 or more", self.max_queue)
        if not 0 < self.max_wait < math.inf:
            raise _refusal("max_wait", "a positive number", self.max_wait)
        if not 0 <= self.shadow <= 1:
            raise _refusal("shadow", "a share from 0 to 1", self.shadow)

    @property
    def model_names(self) -> Sequence[str] | None:
        """The models to load, or None for all of them."""
        if isinstance(self.models, str):
            return [name.strip() for name in self.models.split(",")] if self.models else None
        return self.models

    @property
    def target(self) -> RuntimeConfig:
        """What runs the networks, and on which device."""
        return RuntimeConfig(self.runtime, self.device)


def _refusal(name: str, wanted: str, given: float) -> FewhopError:
    return FewhopError(f"{option(name)} must be {wanted}, not {given}.")
