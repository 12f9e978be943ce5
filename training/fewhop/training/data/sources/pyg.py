"""A PyG `Data` as arrays. PyG itself is not imported."""

from collections.abc import Mapping
from typing import Any

from fewhop.core.errors import FewhopError
from fewhop.training.data.sources.arrays import Arrays

_FORMS = "{}_mask", "{}_masks", "{}_idx", "{}_index", "{}_indices", "idx_{}"
_SPLITS = [
    tuple(form.format(part) for form in _FORMS for part in parts)
    for parts in (["train"], ["val", "valid", "validation"], ["test"])
]


def read_pyg(data: Any) -> Arrays:
    """Take the arrays out of a PyG `Data` object."""
    if hasattr(data, "node_types"):
        raise FewhopError("A graph has one kind of node: pass data.to_homogeneous().")
    for name in ("edge_index", "y"):
        if getattr(data, name, None) is None:
            raise FewhopError(f"from_pyg needs a PyG Data object that has `{name}`.")
    unread = dict(data.to_dict() if hasattr(data, "to_dict") else vars(data))
    if isinstance(unread.get("split_idx"), Mapping):  # what OGB's get_idx_split gives
        unread = {f"{part}_idx": rows for part, rows in unread.pop("split_idx").items()} | unread

    def first(*names: str) -> Any:
        name = next((name for name in names if name in unread), names[0])
        return _array(unread.pop(name, getattr(data, name, None)))

    return Arrays(
        first("edge_index"),
        first("y"),
        first("x"),
        [first(*names) for names in _SPLITS],
        edge_features=first("edge_attr"),
        unread=sorted(unread),
    )


def _array(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return value.toarray() if hasattr(value, "toarray") else value
    value = value.detach().to_dense().cpu()
    # NumPy has no bfloat16, no 8-bit float and no quantised number.
    if value.is_quantized:
        value = value.dequantize()
    elif value.is_floating_point() and value.element_size() < 4:
        value = value.float()
    return value.numpy()
