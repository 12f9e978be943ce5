"""Finds a dataset by name or path, and downloads a public one that is not there."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from zipfile import BadZipFile
from zlib import error as ZlibError

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.files import cache_directory, locked, staged
from fewhop.training.data.sources.arrays import Arrays
from fewhop.training.data.sources.mat import read_mat
from fewhop.training.data.sources.npz import read_npz
from fewhop.training.data.sources.public import ogb_files, planetoid
from fewhop.training.data.sources.public.demo import generate
from fewhop.training.data.sources.public.downloads import DownloadError, download

log = logging.getLogger(__name__)
_CORA_ML = (
    "https://raw.githubusercontent.com/gasteigerjo/ppnp/"
    "3fe09b4582a96fc20bfcae6e9e0d7682deba2c92/ppnp/data/cora_ml.npz"
)


@dataclass(frozen=True)
class Public:
    """A public dataset: where it is found, and how it is read and downloaded."""

    marker: str
    """A file that shows the set is there, from the folder that `read` takes."""
    places: tuple[str, ...]
    """Where that folder may be in a data directory. Downloads go to the first."""
    read: Callable[[Path], Arrays]
    download: Callable[[Path], object]
    metric: str = "accuracy"


def _planetoid(name: str) -> Public:
    return Public(
        f"ind.{name.lower()}.graph",
        tuple(f"{root}{name}/raw" for root in ("planetoid/", "Planetoid/", "")),
        partial(planetoid.read, name.lower()),
        partial(planetoid.fetch, name.lower()),
    )


def _ogb(name: str, split: str, metric: str = "accuracy", on_edges: bool = False) -> Public:
    return Public(
        f"split/{split}/train.csv.gz",
        (f"ogb/ogbn_{name}", f"ogbn_{name}"),
        partial(ogb_files.read, split, on_edges),
        partial(ogb_files.fetch, name),
        metric,
    )


PUBLIC = {
    "cora": _planetoid("Cora"),
    "citeseer": _planetoid("CiteSeer"),
    "pubmed": _planetoid("PubMed"),
    "cora-ml": Public(
        "cora_ml.npz",
        ("cora_ml", "cora_ml/raw"),
        lambda folder: read_npz(folder / "cora_ml.npz"),
        partial(download, _CORA_ML),
    ),
    "ogbn-arxiv": _ogb("arxiv", "time"),
    "ogbn-products": _ogb("products", "sales_ranking"),
    "ogbn-proteins": _ogb("proteins", "species", "roc_auc", on_edges=True),
}


def _canonical(source: str) -> str:
    return source.lower().replace("_", "-").replace("coraml", "cora-ml")


def published_metric(source: str) -> str | None:
    """Return the metric that results on a named dataset are published in."""
    if (name := _canonical(source)) in PUBLIC:
        return PUBLIC[name].metric
    return "accuracy" if name == "demo" else None


def read_source(source: str, data_dir: Path | None) -> Arrays:
    """Read the dataset that has this name, or the .npz or .mat file that has this path."""
    name = _canonical(source)
    if name == "demo":
        return generate()
    if name in PUBLIC:
        return _read_public(name, data_dir)
    if name.endswith((".npz", ".mat")):
        return _read(read_npz if name.endswith("z") else read_mat, Path(source).expanduser())
    raise FewhopError(
        f"There is no dataset {quoted(source)}. "
        f"Choose one of demo, payments, {', '.join(PUBLIC)}, or give the path of a .npz or .mat "
        f"file. For tables, use {option('graph')}, or {option('edges')} and {option('nodes')}."
    )


def _read(read: Callable[[Path], Arrays], path: Path) -> Arrays:
    try:
        return read(path)
    except (OSError, ValueError, EOFError, BadZipFile, ZlibError, UnpicklingError) as error:
        reason = str(error).rstrip(".")
        raise FewhopError(f"{path} cannot be read: {reason}.") from error


def _read_public(name: str, data_dir: Path | None) -> Arrays:
    public = PUBLIC[name]
    if data_dir and not data_dir.is_dir():
        raise FewhopError(
            f"The data directory {data_dir} does not exist. Check {option('data_dir')}."
        )
    for folder in (data_dir / place for place in public.places if data_dir):
        if (folder / public.marker).exists():
            return _read(public.read, folder)
    cached = cache_directory() / "datasets" / public.places[0]
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with locked(cached.parent):  # torchrun starts several at once
            if (cached / public.marker).exists():
                try:
                    return _read(public.read, cached)
                except FewhopError as error:
                    log.warning("%s It is downloaded again.", error)
            with staged(cached) as draft:
                draft.mkdir()
                public.download(draft)
                shutil.rmtree(cached, ignore_errors=True)
    except (OSError, DownloadError, BadZipFile, ZlibError) as error:
        raise FewhopError(
            f"{name} is not in {data_dir or 'the cache'}, and could not be downloaded ({error}). "
            f"Point {option('data_dir')} at a folder that holds "
            f"{public.places[0]}/{public.marker} and the set's other files."
        ) from error
    return _read(public.read, cached)
