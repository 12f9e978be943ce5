"""A student's inputs, encoded ahead in chunks on all cores, into files that are memory-mapped."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

import numpy as np
import torch

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.progress import progress
from fewhop.training.engine.types import Trained, TrainSetup
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import to_scores


def in_one_run(setup: TrainSetup, encoder: Encoder, view: GraphView) -> Callable[[Array], Inputs]:
    """Return a function that encodes some examples, as one batch for the network."""

    def encode(examples: Array) -> Inputs:
        seeds = setup.data.seeds[examples]
        return encoder.joined(list(encoder.encode(view, seeds, setup.scaling)))

    return encode


def precompute(setup: TrainSetup, encode: Callable[[Array], Inputs], rows: Array) -> Inputs:
    """Encode all `rows`, whose inputs must be float32 [rows, any]. The files go with the arrays."""
    with ExitStack() as stack, progress("encoding", len(rows)) as advance:
        files = defaultdict[str, IO[bytes]](
            lambda: stack.enter_context(tempfile.TemporaryFile(dir=setup.checkpoints))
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


def scores_of(setup: TrainSetup, student: Trained, view: GraphView, rows: Array) -> Array:
    """Return a student's scores for some examples, before it is exported."""

    @torch.no_grad()
    def of(part: Array) -> Array:
        runs = student.encoder.encode(view, setup.data.seeds[part], setup.scaling)
        logits = torch.cat([student.network(tensors(run, setup.device)) for run in runs])
        scores = to_scores(student.fitted.calibrated(logits), setup.data.kind.activation)
        return scores.cpu().numpy()

    return np.concatenate(list(ahead(of, chunks(rows))))
