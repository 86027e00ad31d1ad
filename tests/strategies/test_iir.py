from math import ceil, log, pi, sqrt
from random import Random

import pytest

from streamrank.simulation import instances
from streamrank.simulation.judges import Steady
from streamrank.strategies.iir.paper import atc, iai
from tests.strategies.driving import Panel, reliable


def play(script, winner_of):
    """A script's result, and how many questions it asked."""
    asked, winners = 0, None
    try:
        while True:
            winners = [winner_of(question) for question in script.send(winners)]
            asked += len(winners)
    except StopIteration as finished:
        return finished.value, asked


def atc_one_at_a_time(winners, epsilon, delta):
    wins = 0
    for t in range(1, ceil(log(2 / delta) / (2 * epsilon**2)) + 1):
        wins += next(winners) == 0
        if abs(wins / t - 0.5) > sqrt(log(pi**2 * t**2 / (3 * delta)) / (2 * t)):
            break
    return wins / t >= 0.5, t


@pytest.mark.parametrize("chance", [0, 0.3, 0.5, 0.8, 0.95])
@pytest.mark.parametrize("epsilon", [1 / 4, 1 / 16])
def test_atc_in_batches_stops_exactly_where_the_papers_does(chance, epsilon):
    for seed in range(20):
        random = Random(seed)
        winners = [int(random.random() >= chance) for _ in range(1000)]
        stream = iter(winners)
        found = play(atc(0, 1, epsilon, 0.02, lambda: True), lambda _, stream=stream: next(stream))
        assert found == atc_one_at_a_time(iter(winners), epsilon, 0.02)


@pytest.mark.parametrize("size", [1, 2, 7, 8])
def test_iai_finds_every_place(size):
    for place in range(size + 1):
        assert play(iai(2 * place, range(1, 2 * size, 2), 0.05, bool), min)[0] == place


@pytest.mark.parametrize(
    ("world", "tabled"), [(instances.homo, 185e3), (instances.mnl, 149e3), (instances.random_gaps, 176e3)]
)
def test_the_algorithm_is_exact_on_the_papers_instances_at_the_known_cost(world, tabled):
    judges, ranked, cost = world(20, 0), [], 0
    names = sorted(judges.truth)

    def winner_of(pair):
        return pair[judges.outcome(names[pair[0]], names[pair[1]]) == "b"]

    for entity in range(20):
        place, asked = play(iai(entity, ranked, 0.01 / 19, lambda: True), winner_of) if ranked else (0, 0)
        ranked.insert(place, entity)
        cost += asked
    assert [names[entity] for entity in ranked] == judges.truth
    assert cost == pytest.approx(tabled, rel=0.25)


class SideBlind(Steady):
    """The same draw gives the same winner, whichever is shown first."""

    def outcome(self, first, second):
        return "a" if (super().outcome(*sorted([first, second])) == "a") == (first < second) else "b"


def test_open_questions_cost_nothing_extra():
    wide, narrow = (Panel(SideBlind(list("CADB"), 0.7, 0.7), strategy="iir") for _ in range(2))
    assert len(Panel(reliable(4), strategy="iir").board.propose(100)) > 10
    assert wide.ask(batch=100) == narrow.ask(batch=3)
    assert wide.order() == wide.judges.truth
