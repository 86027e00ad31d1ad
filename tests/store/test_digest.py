"""The digest against its definition, which is the program in the manual."""

from random import Random

import orjson
import pytest

from streamrank.engine.fold import Fold
from tests.support.events import event, ranked, settings, vote
from tests.support.manual import ROOT, blocks
from tests.support.traffic import mixed_records


@pytest.fixture(scope="module")
def manual():
    [(_, code)] = blocks(ROOT / "docs" / "auditing.md", "python")
    exec(code, names := {})
    return names


def test_the_test_vector(manual):
    assert ranked(manual["vector"]).digest == manual["digest"](manual["vector"])


@pytest.mark.parametrize("count", [50, 6000])
def test_any_stream_has_the_documented_digest(manual, count):
    awkward = [
        settings(tolerance=1e-7, position_curve=[1, 0.5]),
        vote("é\x7f", "\x01", tags={"é": '\n"', "z": ""}),
    ]
    fold, accepted = Fold(), []
    for record in mixed_records(Random(count), count) + list(map(orjson.dumps, awkward)):
        folded = fold.apply([record])
        if not folded.rejects and not folded.repeats:
            accepted.append(orjson.loads(record))
    assert fold.board("b").standings().heading.digest == manual["digest"](accepted)


def test_ids_times_unknown_fields_and_the_spelling_of_numbers_are_left_out():
    plain = [settings(elo_k=4), vote("A", "B", weight=2), event("entity", entity="C")]
    dressed = [settings(elo_k=4.0), vote("A", "B", weight=2.0, id="1", time=5, x=1), plain[2] | {"tags": {}}]
    assert ranked(plain).digest == ranked(dressed).digest != ranked(plain[::-1]).digest
