from random import Random

import orjson
import pytest

from streamrank.engine import evidence
from streamrank.engine.fold import Fold
from streamrank.store import tally
from tests.support.events import event, ratings, vote
from tests.support.traffic import folded, pieces, rankings_of


def traffic(random, count):
    """Few distinct lists and pairs. Clicks come before or after their impressions, some of them very late."""
    events = [event("retraction", event="i3")]
    for number in range(count):
        shown = random.choice(["ABC", "BAC", "DCA"] if number > 200 else ["ABC"])
        events.append(event("impression", id=f"i{number}", shown=list(shown)))
        target = f"i{number + random.choice([0, 0, 0, 5, -5, -number // 2, 10**6])}"
        kind, more = random.choice([("click", {})] * 5 + [("conversion", {"action": "purchase"})])
        events.append(event(kind, impression=target, entity=random.choice("ABCD"), **more))
        events.append(vote(*random.sample("ABE", 2), weight=random.choice([1, 0.3])))
    return list(map(orjson.dumps, events))


@pytest.mark.parametrize("seed", range(4))
def test_merged_votes_rank_as_they_would_unmerged_however_they_came(monkeypatch, seed):
    random = Random(seed)
    records = traffic(random, 1_500)
    unmerged = rankings_of(folded(records))["b"]
    for module in (tally, evidence):
        monkeypatch.setattr(module, "SAMPLE", 300)
    fold = Fold()
    for piece in pieces(random, records, 30):
        fold.apply(piece)
        merged = fold.board("b").standings().ranking()
    assert len(fold.board("b").evidence.observations()) < 100
    assert merged == rankings_of(folded(records))["b"]
    assert merged.unjoined_clicks == unmerged.unjoined_clicks > 0
    assert ratings(merged) == pytest.approx(ratings(unmerged), abs=1e-4)
    assert [e.comparisons for e in merged.entries] == [e.comparisons for e in unmerged.entries]
