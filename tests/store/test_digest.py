"""The digest and the seal against their definition, which is the program in the manual."""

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
    ranking = ranked(manual["vector"])
    assert [ranking.digest, ranking.seal] == [manual[name](manual["vector"]) for name in ("digest", "seal")]


@pytest.mark.parametrize("count", [50, 6000])
def test_any_stream_has_the_documented_hashes(manual, count):
    awkward = [
        settings(tolerance=1e-7, position_curve=[1, 0.5]),
        vote("é\x7f", "\x01", tags={"é": '\n"', "z": ""}),
        settings("*", budget=5),
        vote(
            "A", "B", 0.25, features={"z": [1, 2], "length": [3, 4.5], "": [0, 1]}, time=7, first_appended=3
        ),
        event("ordering", order=[["A"], ["B"]], weight=2, request="r", judge="j1"),
        event("conversion", impression="é", entity="A", action="purchase"),
        event("task", task="t", text="Why?", tags={"topic": "x"}),
        event("response", task="t", entity="A", text="Because."),
        event("expiry", before=0),
        vote("A", "B", id="made", id_is_made=True, first_appended=1),
        event("retraction", "*", event="made"),
    ]
    fold, accepted = Fold(), []
    for record in mixed_records(Random(count), count) + list(map(orjson.dumps, awkward)):
        folded = fold.apply([record], times=[time := fold.position])
        if not folded.rejects and not folded.repeats:
            accepted.append(orjson.loads(record) | {"append_time": time})
    heading = fold.board("b").standings().heading
    assert (heading.digest, heading.seal) == (manual["digest"](accepted), manual["seal"](accepted))


def test_ids_times_unknown_fields_and_the_spelling_of_numbers_are_left_out():
    plain = [settings(elo_k=4), vote("A", "B", weight=2), event("entity", entity="C")]
    dressed = [settings(elo_k=4.0), vote("A", "B", weight=2.0, id="1", time=5, x=1), plain[2] | {"tags": {}}]
    assert ranked(plain).digest == ranked(dressed).digest != ranked(plain[::-1]).digest


def test_the_seal_tells_apart_logs_that_share_a_digest():
    answer, pick = (
        vote("A", "B", request="r", id="1"),
        event("choice", shown=["A", "B"], chosen=["B"], id="2"),
    )
    rest = [event("retraction", event="1"), settings("*", budget=1)]
    logs = [
        [answer, pick, *rest],
        [answer | {"id": "2"}, pick | {"id": "1"}, *rest],
        [answer | {"time": 5}, pick, *rest],
        [answer | {"first_appended": 5}, pick, *rest],
        [answer | {"features": {"length": [1, 2]}}, pick, *rest],
        [answer | {"features": {"length": [2, 1]}}, pick, *rest],
        [answer, pick | {"weight": 2}, *rest],
        [rest[1], answer, pick, rest[0]],
    ]
    rankings = list(map(ranked, logs))
    assert [ranking.entries[0].entity for ranking in rankings[:2]] == ["B", "A"]
    assert len({ranking.digest for ranking in rankings}) == 1
    assert len({ranking.seal for ranking in rankings}) == len(logs)


def test_an_id_that_an_import_made_matters_to_the_seal_only_where_it_is_retracted():
    def seal(first, second, *more):
        votes = [vote("A", "B", first_appended=1), vote("B", "A", first_appended=1)]
        made = [{"id": name, "id_is_made": True} if name else {} for name in (first, second)]
        return ranked([each | extra for each, extra in zip(votes, made, strict=True)] + list(more)).seal

    assert seal(None, None) == seal("x", "y")
    assert seal("x", "y", event("retraction", event="x")) != seal("y", "x", event("retraction", event="x"))
