"""Orders a search's candidates by a published ranking. What it cannot compare stays in the order given."""

import struct
from collections.abc import Iterable, Mapping
from statistics import NormalDist
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from streamrank.arrays import Floats, Ints
from streamrank.messages.outputs import Entry, Ranking, Rating
from streamrank.models.base import POINTS_PER_LOGIT

MOST_CANDIDATES, MOST_EXPLORE = 10_000, 10
# The component of an entity that no vote or click has decided for or against.
UNSEEN = -1

# An entity's bonus, in its deviations. Optimism finds the good ones at less cost than noise does.
_OPTIMISM = 0.4
# Noise varies an entity's place, so that the model can tell its worth from that of its position. This is in
# its variances, and so fades quickly; and in the deviations of one that is unseen.
_NOISE, _UNSEEN_NOISE = 0.5, 0.7
# In logits. What a place in the order given is worth, until the other candidates' ratings say otherwise.
_PLACE_SLOPE = -0.8
# An unseen entity's deviation, from where the ratings bear that order out to where they do not follow it.
_SLOPES, _UNSEEN_DEVIATIONS = (-0.9, -0.1), (0.5, 1.5)
# At most this share of the searches give one entity a trial in first place, where a click says most.
_MOST_TRIALS = 0.05
# On a young board every entity is uncertain, and trials add little. They reach half their share here.
_MATURE_COMPARISONS = 500
# An entity needs a trial by its variance over its comparisons. One that is unseen needs it most.
_TRIALS_PER_NEED, _UNSEEN_NEED = 400, 100.0
# Above any rating.
_FIXED = 1e15

# A belief is a score, a deviation, a component, and the need for a trial. Packed, they join into an array.
_pack = struct.Struct("4d").pack
_NO_BELIEF = _pack(0, 0, UNSEEN, _UNSEEN_NEED)
_decode_rating = msgspec.json.Decoder(Rating).decode


class Candidates(msgspec.Struct, forbid_unknown_fields=True):
    """What to order, in the order to fall back on. A number names the entity with those digits."""

    candidates: Annotated[list[str | int], Meta(max_length=MOST_CANDIDATES)]
    # How much of a chance uncertain entities get. 0 is none, and 1 suits most uses.
    explore: Annotated[float, Meta(ge=0, le=MOST_EXPLORE)] = 0.0
    # With the same seed and ranking, exploring gives the same order.
    seed: Annotated[int, Meta(ge=0)] | None = None


class Reranked(msgspec.Struct):
    """The candidates, best first. `offset` is that of the ranking used, or -1 if the board has none."""

    order: list[str | int]
    offset: int


def checked(candidates: Iterable[str | int], explore: float, seed: int | None) -> Candidates:
    given: dict[str, Any] = {"explore": float(explore), "seed": seed}
    given["candidates"] = candidates if isinstance(candidates, str | bytes) else list(candidates)
    try:
        return msgspec.convert(given, Candidates)
    except msgspec.ValidationError as error:
        raise ValueError(f"cannot rerank: {error}") from None


class _Beliefs(dict[str | int, bytes]):
    """By entity. Those past the leading entries are read from their rows when first asked for."""

    def __init__(self, ranking: Ranking, rows: Mapping[str, bytes]) -> None:
        self._rows = rows if len(ranking.entries) < ranking.entities else {}
        self.is_fixed = ranking.order_fixed
        most = max((entry.comparisons for entry in ranking.entries), default=0)
        self.trials = _MOST_TRIALS * most / (most + _MATURE_COMPARISONS)
        self._reach = -NormalDist().inv_cdf((1 - ranking.settings.confidence) / 2) * POINTS_PER_LOGIT
        self.update({entry.entity: self._of(entry) for entry in ranking.entries})

    def __missing__(self, entity: str | int) -> bytes:
        if isinstance(entity, int):
            return self[str(entity)]
        row = self._rows.get(entity)
        return _NO_BELIEF if row is None else self.setdefault(entity, self._of(_decode_rating(row)))

    def _of(self, entry: Entry | Rating) -> bytes:
        if not (count := entry.comparisons):
            return _NO_BELIEF
        # Elo has no intervals. An even game holds a quarter of a unit of information.
        deviation = (
            (1 + count / 4) ** -0.5 if entry.high is None else (entry.high - entry.rating) / self._reach
        )
        score = _FIXED - entry.rank if self.is_fixed and entry.rank else entry.rating / POINTS_PER_LOGIT
        return _pack(score, deviation, entry.component, deviation**2 / count)


class Reranker:
    """Serves from one ranking, to any thread. `rows` are the board's in the rating table."""

    def __init__(self, ranking: Ranking | None, rows: Mapping[str, bytes] | None = None) -> None:
        self.offset = ranking.offset if ranking else -1
        self._beliefs = _Beliefs(ranking, rows or {}) if ranking else None
        self._rng: np.random.Generator | None = None

    def rerank(self, asked: Candidates) -> Reranked:
        names = asked.candidates
        if self._beliefs is None or not names:
            return Reranked(names, self.offset)
        beliefs = np.frombuffer(b"".join(map(self._beliefs.__getitem__, names))).reshape(-1, 4).T
        if asked.explore and not self._beliefs.is_fixed:
            order = _explored(beliefs, asked.explore, self._beliefs.trials, self._generator(asked.seed))
        else:
            order = within_components(beliefs[0], beliefs[2]).tolist()
        return Reranked([names[place] for place in order], self.offset)

    def _generator(self, seed: int | None) -> np.random.Generator:
        if seed is not None:
            return np.random.default_rng(seed)
        self._rng = self._rng or np.random.default_rng()
        return self._rng


def within_components(score: Floats, component: Floats | Ints) -> Ints:
    """Each component is sorted, best first, within the places that its members have. Ties stay in order."""
    order = np.empty(len(score), np.int64)
    order[component.argsort(kind="stable")] = np.lexsort((-score, component))
    return order


def _explored(beliefs: Floats, explore: float, trials: float, rng: np.random.Generator) -> list[int]:
    """Noisy upper confidence bounds, and now and then a trial at the top for an entity that is little known.

    One that sits where nobody looks might otherwise never be lifted high enough to show its worth.
    """
    score, deviation, component, need = beliefs
    best_known = component[need.argmin()]
    if best_known == UNSEEN:
        return list(range(len(score)))
    noise = _NOISE * deviation * np.minimum(deviation, 1)
    if not (known := component == best_known).all():
        suggested, unsure = _by_place(score, known.nonzero()[0])
        score, deviation = np.where(known, score, suggested), np.where(known, deviation, unsure)
        noise[~known] = _UNSEEN_NOISE * unsure
    bonus = _OPTIMISM * deviation + noise * rng.standard_normal(len(score))
    order: list[int] = (-explore * bonus - score).argsort().tolist()
    if rng.random() < explore * min(trials, _TRIALS_PER_NEED * (total := need.sum())):
        place = order.index(int(need.cumsum()[:-1].searchsorted(rng.random() * total)))
        order.insert(0, order.pop(place))
    return order


def _by_place(score: Floats, known: Ints) -> tuple[Floats, float]:
    """What each place in the order given suggests, and how surely: a regression of scores on log(place)."""
    places = np.log(np.arange(1, len(score) + 1))
    places -= places[known].sum() / len(known)
    x, y = places[known], score[known]
    slope = (x @ y + _PLACE_SLOPE) / (x @ x + 1)
    return y.sum() / len(known) + places * slope, float(np.interp(slope, _SLOPES, _UNSEEN_DEVIATIONS))
