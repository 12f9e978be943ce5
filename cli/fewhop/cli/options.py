"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Folder = Annotated[Path, Argument(metavar="FOLDER", help="A model folder.")]
Store = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="FEWHOP_STORE",
        help="redis://, rediss:// or sqlite:///PATH. By default, SQLite in the model folder.",
    ),
]
Source = Annotated[
    str,
    Option(
        "--dataset",
        metavar="NAME_OR_PATH",
        help="demo, cora, citeseer, pubmed, cora-ml, ogbn-arxiv, ogbn-products, or a .npz file.",
    ),
]
DataDir = Annotated[
    Path | None,
    Option(envvar="FEWHOP_DATA_DIR", help="Where to look for a named set before downloading it."),
]
Host = Annotated[str, Option(envvar="FEWHOP_HOST", help="The address to listen on.")]
Port = Annotated[int, Option(envvar="FEWHOP_PORT", min=0, max=65535, help="0 takes a free one.")]
