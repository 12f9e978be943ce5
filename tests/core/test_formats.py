import json

import pytest

from fewhop.core import FewhopError
from fewhop.core.formats import Record


class First(Record):
    size: int


class Third(Record):
    MIGRATIONS = (lambda old: {"bytes": old["size"]}, lambda old: {"bits": 8 * old["bytes"]})
    bits: int


class Wider(First):
    colour: str


def test_old_record_passes_through_each_migration_and_is_written_anew():
    record = Third.parse(First(size=2).dump(), "it")
    assert (record.bits, json.loads(record.dump())["format"]) == (16, 3)
    assert Third.parse(record.dump(), "it") == record


@pytest.mark.parametrize("later", [Third(bits=8), Wider(size=1, colour="red")])
def test_record_from_a_later_fewhop_is_not_called_damaged(later):
    with pytest.raises(FewhopError, match="Upgrade fewhop") as caught:
        First.parse(later.dump(), "it")
    assert caught.value.code == "newer_format"
