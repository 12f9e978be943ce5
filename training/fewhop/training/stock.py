"""A student's inputs, encoded ahead in chunks on all cores, into files that are memory-mapped."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

import numpy as np
import torch

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.losses import to_scores
from fewhop.training.networks import Job, Trained, tensors
from fewhop.training.parallel import ahead, chunks
from fewhop.training.progress import progress


def in_one_run(job: Job, encoder: Encoder, view: View) -> Callable[[Array], Inputs]:
    return lambda rows: encoder.joined(list(encoder.encode(view, rows, job.scaling)))


def stocked(job: Job, encode: Callable[[Array], Inputs], rows: Array) -> Inputs:
    """For inputs that are float32 [rows, any]. The files go when the arrays do."""
    with ExitStack() as stack, progress("encoding", len(rows)) as advance:
        files = defaultdict[str, IO[bytes]](
            lambda: stack.enter_context(tempfile.TemporaryFile(dir=job.checkpoints))
        )
        parts = chunks(rows)
        for part, run in zip(parts, ahead(encode, parts), strict=True):
            for name, values in run.items():
                files[name].write(values.data)  # through a map, a full disk would kill the process
            advance(len(part), "")
        for file in files.values():
            file.flush()
        return {
            name: np.asarray(np.memmap(file, np.float32, "r")).reshape(len(rows), -1)
            for name, file in files.items()
        }


def scores_of(job: Job, student: Trained, view: View, rows: Array) -> Array:
    """Before it is exported."""

    @torch.no_grad()
    def of(part: Array) -> Array:
        runs = student.encoder.encode(view, part, job.scaling)
        logits = torch.cat([student.network(tensors(run, job.device)) for run in runs])
        scores = to_scores(logits / student.fitted.temperature, job.task.goal.decision.multilabel)
        return scores.cpu().numpy()

    return np.concatenate(list(ahead(of, chunks(rows))))
