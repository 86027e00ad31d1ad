"""What every model must do. The suite also runs on a small model defined here, as a new one would be."""

from random import Random

import numpy as np
import orjson
import pytest

from streamrank import Board, InvalidEvent
from streamrank.arrays import sums
from streamrank.engine.fold import Fold
from streamrank.messages.settings import MODELS
from streamrank.models import contests
from streamrank.models.base import Estimates
from tests.support import worlds
from tests.support.events import event, ranked, ratings, settings, vote
from tests.support.traffic import folded, mixed_records, pieces, rankings_of

OWN = "win-rate"


def fit(observations, settings):
    """The log odds of each entity's wins. This function is the whole model."""
    duels = contests.duels(observations)
    weight = duels.weight * observations.weight[duels.observation]
    entity = observations.entity[np.append(duels.first, duels.second)]
    wins, losses = (
        1 + sums(entity, np.append(one * weight, (1 - one) * weight), observations.entities)
        for one in (duels.score, 1 - duels.score)
    )
    return [Estimates(np.log(wins[own] / losses[own])) for own in observations.by_board()]


@pytest.fixture(params=[*MODELS, OWN])
def model(request, monkeypatch):
    monkeypatch.setitem(MODELS, OWN, __name__)
    return request.param


def test_a_model_that_is_not_listed_is_refused():
    with pytest.raises(InvalidEvent, match="the models are bradley-terry, elo"):
        Board("b", model=OWN)


def test_a_new_model_gives_its_own_ratings_and_borrows_no_intervals(monkeypatch):
    monkeypatch.setitem(MODELS, OWN, __name__)
    best = ranked([vote("A", "B")] * 9, model=OWN).entries[0]
    assert (best.entity, best.rating, best.low, best.high) == ("A", 1900, None, None)


def test_a_board_without_votes_is_at_the_initial_rating(model):
    assert ranked([], model=model).entries == []
    assert ratings(ranked([event("entity", entity="A")], model=model, initial_rating=10)) == {"A": 10}


@pytest.mark.parametrize(
    "b_wins",
    [
        vote("A", "B", "b"),
        vote("A", "B", 0.2),
        event("ordering", order=[["B"], ["A"], ["C"]]),
        event("choice", shown=["A", "C", "B"], chosen=["B"]),
    ],
)
def test_the_winner_leads(model, b_wins):
    assert ranked([b_wins] * 3, model=model).entries[0].entity == "B"


def test_a_weight_of_nothing_moves_nothing(model):
    votes = [vote("A", "B", weight=0), event("ordering", order=[["A"], ["B"]], weight=0)]
    assert ratings(ranked(votes, model=model)) == {"A": 1500, "B": 1500}


def test_the_side_on_which_an_entity_is_named_does_not_matter(model):
    votes = worlds.random_votes(np.random.default_rng(0), np.arange(6) / 2, 60)
    swapped = [vote(each["b"], each["a"], "ab"[each["outcome"] == "a"]) for each in votes]
    assert ratings(ranked(swapped, model=model)) == pytest.approx(
        ratings(ranked(votes, model=model)), abs=1e-4
    )


def test_a_true_order_is_recovered(model):
    rng = np.random.default_rng(1)
    ranking = ranked(worlds.random_votes(rng, strengths := rng.normal(0, 1.5, 30), 3_000), model=model)
    assert worlds.spearman(ranking, strengths) > 0.9
    assert all(e.best_rank <= e.rank <= e.worst_rank for e in ranking.entries)
    assert all(e.low is None or e.low < e.rating < e.high for e in ranking.entries)


@pytest.mark.parametrize("seed", range(4))
def test_neither_batching_nor_other_boards_change_a_ranking(model, seed):
    random = Random(seed)
    records = [r for r in mixed_records(random, 300, boards=("b", "c", "d")) if b'"model"' not in r]
    records.insert(0, orjson.dumps(settings("*", model=model)))
    fold = Fold()
    for piece in pieces(random, records):
        fold.apply(piece)
        alone = {name: fold.board(name).standings().ranking() for name in fold.names()}
    assert alone == rankings_of(folded(records))
    assert {(ranking.settings.model, ranking.error) for ranking in alone.values()} == {(model, None)}
