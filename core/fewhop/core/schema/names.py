"""How the name of a column is recognised, whichever way a file or a request spells it."""

import re
import unicodedata
from functools import lru_cache


def name_key(name: str) -> str:
    """Return a name without what people vary: letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def code_key(code: str) -> str:
    """Return an id or a code without what typing it, or saving it as a number, may change."""
    folded = unicodedata.normalize("NFKC", code).casefold()
    return folded.removesuffix(".0").lstrip("0").strip("='\"")


def is_among(name: str, names: tuple[str, ...]) -> bool:
    """Say whether `name` is one of `names`, in any of its spellings."""
    return bool(names) and (name in names or name_key(name) in _name_keys(names))


@lru_cache(maxsize=256)
def _name_keys(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(name_key, names)) - {""}
