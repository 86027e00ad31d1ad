from itertools import count, cycle, pairwise

import numpy as np
import pytest

from streamrank.simulation import instances
from streamrank.simulation.judges import Judges, Logistic, Stubborn
from streamrank.strategies.certify import gaps
from streamrank.strategies.certify.conclusions import Conclusions
from streamrank.strategies.certify.hypotheses import Hypotheses, share
from tests.strategies.driving import Panel, reliable, reply
from tests.support.events import event, vote


def certify(judges, **settings):
    return Panel(judges, strategy="certify", **settings)


def ladder(steps, seed=0, side_bias=0.0):
    """Each entity lies its step, in logits, below the one before."""
    strengths = -np.cumsum([0, *steps])
    names = instances.shuffled_names(len(strengths), seed)
    return Logistic(dict(zip(names, strengths.tolist(), strict=True)), seed, side_bias)


def proves_a_falsehood(panel):
    strengths = panel.judges.strengths
    return any(strengths[better] <= strengths[worse] for better, worse in panel.ranking().proven)


@pytest.mark.parametrize("world", [instances.homo, instances.mnl, instances.random_gaps])
def test_it_proves_the_papers_instances_at_a_tenth_of_iirs_cost(world):
    panel = certify(world(20, 0), confidence=0.99)
    assert panel.ask() < 14_900
    ranking = panel.ranking()
    assert (ranking.reason, ranking.order_fixed, panel.order()) == ("proven", True, panel.judges.truth)
    assert set(ranking.proven) >= set(pairwise(panel.judges.truth))


def test_the_shares_fall_and_never_exceed_the_whole():
    shares = np.array([share(place) for place in range(100_000)])
    assert (np.diff(shares) < 0).all()
    assert 0.99 < shares.sum() <= 1


@pytest.mark.parametrize("bar", [0.5, 0.3])
def test_claims_that_are_only_just_false_are_proven_no_more_often_than_the_risk(bar):
    """The hardest case for the proof: each false claim is followed by a true one, which is then proven."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(300):
        hypotheses = Hypotheses(bar, 0.4)
        for false in range(0, 24, 4):
            for better, chance, bets in ((false, bar, 60), (false + 2, 1, 15)):
                hypotheses.stake((better, better + 1), gaps.FIRST.prior.copy())
                for won in (rng.random(bets) < chance).tolist():
                    hypotheses.settle_bets(better + (not won), better + won)
        assert sum(better % 4 == 2 for better, _ in hypotheses.proven) == 6
        wrong += any(better % 4 == 0 for better, _ in hypotheses.proven)
    assert 0.05 < wrong / 300 < 0.4


def test_a_claim_waits_for_the_earlier_ones_or_pays_for_them():
    hypotheses = Hypotheses(0.5, 0.05)
    for edge in ((0, 1), (2, 3)):
        hypotheses.stake(edge, np.eye(len(gaps.CHANCES))[10])
    while hypotheses.staked[2, 3].peak < hypotheses.price(0):
        hypotheses.settle_bets(2, 3)
    assert hypotheses.proven == []
    while not hypotheses.proven:
        hypotheses.settle_bets(0, 1)
    assert hypotheses.proven == [(0, 1), (2, 3)]


@pytest.mark.parametrize("trouble", ["near ties", "side bias", "late entities"])
def test_the_error_rate_stays_below_the_risk(trouble):
    wrong = proofs = 0
    for seed in range(30):
        judges = ladder([0, 2.5, 0.02, 0], seed, side_bias=1.5 * (trouble == "side bias"))
        late = judges.truth[::2] if trouble == "late entities" else []
        panel = certify(judges, absent=late, confidence=0.8, seed=seed)
        for name in late:
            panel.ask(most=100)
            panel.send([event("entity", entity=name)])
        panel.ask(most=800)
        wrong += proves_a_falsehood(panel)
        proofs += len(panel.ranking().proven)
    assert wrong <= 0.2 * 30
    assert proofs >= 25


@pytest.mark.parametrize("strategy", ["certify", "iir"])
def test_judges_who_repeat_themselves_prove_nothing(strategy):
    for seed in range(5):
        panel, names = Panel(Stubborn(["x", "y", "z"], 0.4, seed), strategy=strategy), cycle("abcde")
        panel.ask(most=600, judge=names.__next__)
        ranking = panel.ranking()
        assert (ranking.settled, ranking.proven) == (False, [])
        assert "More judges are needed" in ranking.note


@pytest.mark.parametrize("strategy", ["certify", "iir"])
def test_new_judges_or_independent_repeats_do_prove(strategy):
    panel = Panel(reliable(3), strategy=strategy)
    panel.ask(most=100, judge=lambda: "one")
    panel.ask(judge=map(str, count()).__next__)
    assert (panel.ranking().reason, panel.ranking().note) == ("proven", None)
    panel = Panel(reliable(3), strategy=strategy, independent_repeats=True)
    panel.ask(judge=lambda: "one")
    assert panel.ranking().reason == "proven"


@pytest.mark.parametrize("strategy", ["certify", "iir"])
def test_unsolicited_votes_and_weights_prove_nothing(strategy):
    panel = Panel(reliable(2), strategy=strategy)
    panel.send([vote(*panel.judges.truth)] * 3000)
    for _ in range(10):
        panel.send([panel.judges.answer(panel.board.propose(1)[0]) | {"weight": 1000}])
    assert (panel.ranking().settled, panel.ranking().proven) == (False, [])


def test_ties_carry_no_evidence():
    panel = certify(reliable(2))
    for _ in range(100):
        panel.send([reply(request, "tie") for request in panel.board.propose(3)])
    assert panel.ask() == certify(reliable(2)).ask()


@pytest.mark.parametrize("outcome", ["tie", "skip"])
def test_a_pair_without_a_winner_holds_up_no_other(outcome):
    panel = certify(reliable(6))
    truth = panel.judges.truth
    for _ in range(600):
        (request,) = panel.board.propose(1)
        undecided = set(request.shown) == set(truth[2:4])
        panel.send([reply(request, outcome) if undecided else panel.judges.answer(request)])
    assert {(truth[0], truth[1]), (truth[4], truth[5])} <= set(panel.ranking().proven)


class Circular(Judges):
    """Rock, paper and scissors, all above a pebble."""

    def chance(self, first, second):
        if "pebble" in (first, second):
            return float(second == "pebble")
        return 0.9 if (self.truth.index(second) - self.truth.index(first)) % 3 == 1 else 0.1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("batch", [1, 20])
def test_a_cycle_is_reported_and_never_settled(seed, batch):
    panel = certify(Circular(["paper", "rock", "scissors", "pebble"], seed), seed=seed)
    panel.ask(most=600, batch=batch)
    ranking = panel.ranking()
    assert not ranking.settled
    assert " ".join(ranking.cycle) in "paper rock scissors paper rock"
    assert len(ranking.cycle) == 3
    assert panel.board.propose(5) == []
    panel.retire("rock")
    panel.ask()
    assert (panel.ranking().reason, panel.order()) == ("proven", ["scissors", "paper", "pebble"])


def test_equals_never_separate_but_the_rest_is_published():
    panel = certify(ladder([2, 2, 0, 2, 2]))
    assert panel.ask(most=3000) == 3000
    truth, ranking = panel.judges.truth, panel.ranking()
    assert not ranking.settled
    assert {(truth[0], truth[1]), (truth[4], truth[5])} <= set(ranking.proven)


@pytest.mark.parametrize("seed", range(4))
def test_a_tolerance_settles_equals_and_keeps_its_promise(seed):
    panel = certify(ladder([0, 0, 1.5, 0.3, 0.3, 0.3, 0.3, 0], seed), tolerance=0.15, seed=seed)
    panel.ask(most=20_000)
    assert panel.ranking().reason == "proven"
    assert all(panel.judges.chance(*pair) > 0.35 for pair in pairwise(panel.order()))
    assert not proves_a_falsehood(panel)


def test_a_tolerance_does_not_chain():
    assert Conclusions([(1, 2)], [(0, 1)], [0, 1, 2]).leaders(1) == [0]
    assert Conclusions([], [(0, 1), (1, 2)], [0, 1, 2]).leaders(1) is None
    assert Conclusions([], [(0, 1), (1, 2)], [0, 2]).leaders(None) is None
    assert Conclusions([], [(0, 1), (1, 2), (2, 0)], [0, 1, 2]).leaders(None) == [0, 1, 2]


@pytest.mark.parametrize("seed", range(4))
def test_the_top_is_proven_without_separating_equals_on_either_side(seed):
    panel = certify(ladder([0, 0, 1.5, 0, 0, 1, 0], seed), top_k=3, seed=seed)
    panel.ask(most=20_000)
    assert panel.ranking().reason == "proven"
    assert set(panel.order()[:3]) == set(panel.judges.truth[:3])


def test_the_top_costs_less_than_the_whole_order():
    assert certify(instances.mnl(25, 0), top_k=3).ask() < certify(instances.mnl(25, 0)).ask() / 2


def test_a_tolerance_settles_equals_across_the_cut():
    panel = certify(ladder([2, 0, 0, 0, 2]), top_k=3, tolerance=0.2)
    panel.ask(most=20_000)
    assert panel.ranking().reason == "proven"
    assert panel.judges.truth[0] in panel.order()[:3]
    assert panel.judges.truth[-1] not in panel.order()[:3]
