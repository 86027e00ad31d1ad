from random import Random

import numpy as np
import orjson
import pytest

from tests.support import worlds
from tests.support.events import event, ranked, ratings, settings, vote
from tests.support.traffic import folded, mixed_records, rankings_of


def retract(target=None, board="b", **more):
    return event("retraction", board, **({"event": target} if target else {}), **more)


KEPT, GONE = vote("A", "B", id="kept"), vote("C", "A", id="gone", judge="j")


@pytest.mark.parametrize("retraction", [retract("gone"), retract(of_judge="j"), retract("gone", "*")])
@pytest.mark.parametrize("place", [0, 2])
def test_a_retracted_vote_is_as_if_never_sent_whenever_it_came(retraction, place):
    events = [GONE, KEPT]
    events.insert(place, retraction)
    assert ranked(events).entries == ranked([KEPT]).entries


def test_a_retraction_can_be_retracted_and_that_too():
    events = [KEPT, GONE, retract("gone", id="r1"), retract("r1", id="r2")]
    assert ranked(events).entries == ranked([KEPT, GONE]).entries
    assert ranked([retract("r2"), *events]).entries == ranked([KEPT]).entries


def test_retractions_of_each_other_harm_nothing():
    events = [KEPT, retract("r1", id="r2"), retract("r2", id="r1"), retract("r3", id="r3")]
    assert ranked(events).entries == ranked([KEPT]).entries


def test_a_settings_event_can_be_retracted():
    assert ranked([settings(model="elo") | {"id": "s"}, KEPT, retract("s")]).entries == ranked([KEPT]).entries


def test_a_click_shares_the_fate_of_its_impression():
    shown = event("impression", id="i", shown=["A", "Z"], judge="j")
    events = [KEPT, shown, event("click", impression="i", entity="Z")]
    assert "Z" in ratings(ranked(events))
    assert ranked([*events, retract(of_judge="j")]).entries == ranked([KEPT]).entries


@pytest.mark.parametrize("seed", range(25))
def test_retracting_a_judge_gives_the_ranking_of_a_log_without_them(seed):
    records = [r for r in mixed_records(Random(seed), 80) if b"retraction" not in r]
    rejected = {reject.offset for reject in folded([]).apply(records).rejects}
    records = [record for offset, record in enumerate(records) if offset not in rejected]
    is_vote = {"comparison", "choice", "ordering", "impression"}.__contains__
    without = [r for r in records if not (b'"j0"' in r and is_vote(orjson.loads(r)["type"]))]
    retracted = rankings_of(folded([*records, orjson.dumps(retract(of_judge="j0"))]))["b"]
    assert retracted.entries == rankings_of(folded(without))["b"].entries


def test_a_retraction_is_exact_on_a_large_board_too():
    rng = np.random.default_rng(0)
    strengths = rng.normal(size=500)
    theirs, others = (worlds.random_votes(rng, strengths, 3000, judge=judge) for judge in "jk")
    assert ranked([*theirs, *others, retract(of_judge="j")]).entries == ranked(others).entries
