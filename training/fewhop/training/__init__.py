"""Train a teacher, distil its students, and write them as a release."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewhop.core.releases.report import Report, Reports

if TYPE_CHECKING:
    from fewhop.training.data.dataset.dataset import Dataset
    from fewhop.training.pipeline.run import train

__all__ = ["Dataset", "Report", "Reports", "train"]


def __getattr__(name: str) -> Any:
    """`Dataset` needs the `data` extra. Only `train` needs torch, which takes seconds to load."""
    if not (home := {"Dataset": "data.dataset.dataset", "train": "pipeline.run"}.get(name)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{home}"), name)
