"""Finds the user's values in a feature's name, which a release may have to hide."""

import json
import re
from collections.abc import Callable, Collection

from fewhop.core.schema.vocabulary import is_alias

_CATEGORY = r'(?P<equals>\s=\s+)(?P<category>"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")'


def with_values(name: str, change: Callable[[str], str], sets: Collection[str]) -> str:
    """Return a name in which `change` has been applied to its category, or its member of a set.

    Those are written `way = "web"` and `tags[new]`. `sets` are the columns that are sets, since a
    position in a list is written in the same way.
    """

    def changed(found: re.Match[str]) -> str:
        if not found["category"]:
            return f"{found['set']}[{change(found['member'])}]"
        category = change(json.loads(found["category"], strict=False))
        return found["equals"] + json.dumps(category, ensure_ascii=False)

    # A member may have brackets of its own, but nothing after it in a name has any.
    member = rf"(?<![^\s(])(?P<set>{'|'.join(map(re.escape, sorted(sets)))})\[(?P<member>.*)\]"
    return re.sub(f"{_CATEGORY}|{member}" if sets else _CATEGORY, changed, name, flags=re.DOTALL)


def aliases_in(name: str) -> list[str]:
    """Return the aliases that stand for values in a name."""
    return list(filter(is_alias, re.split(r'["\[\]]', name)))
