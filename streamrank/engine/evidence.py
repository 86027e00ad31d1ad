"""All that is known about one board. Strategies and rankings read it, and nothing else."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from streamrank.arrays import Floats
from streamrank.messages import kinds
from streamrank.messages.settings import Settings
from streamrank.models import bradley_terry
from streamrank.models.bradley_terry import Fit, Fitting
from streamrank.models.elo import Elo
from streamrank.models.pairs import Pairs
from streamrank.models.problem import POINTS_PER_LOGIT
from streamrank.store.tally import PairCounts, Tally
from streamrank.store.view import Votes

_VECTORISE_FROM = 16
_LISTS = frozenset({kinds.CHOICE, kinds.ORDERING, kinds.IMPRESSION, kinds.CLICK})
_ONLY_TELEMETRY = frozenset({kinds.CHOICE, kinds.IMPRESSION, kinds.CLICK, kinds.SETTINGS, kinds.RETRACTION})


class Evidence:
    """Its votes and names only grow. A retraction or a change of settings makes a new Evidence."""

    def __init__(self, votes: Votes, settings: Settings) -> None:
        self.votes, self.settings = votes, settings
        # The entities that are not retired, in order. A change makes a new list.
        self.active: list[int] = []
        # What `entity` events said, for the entities of which they said anything.
        self.details: dict[int, dict[str, Any]] = {}
        # How many of the votes answer a request.
        self.answers = 0
        self.kinds_seen: set[int] = set()
        self.retired: set[int] = set()
        # The rows that retired an entity (True) or brought one back.
        self.retirements: dict[int, bool] = {}
        self._seen = self._known_entities = 0
        self._tally, self._elo = Tally(votes), Elo(votes, settings)
        self._fit: Fit | None = None
        self._fitted_at = (-1, 0)

    @property
    def names(self) -> list[str]:
        return self.votes.names

    @property
    def has_lists(self) -> bool:
        return not self.kinds_seen.isdisjoint(_LISTS)

    @property
    def is_telemetry(self) -> bool:
        """Whether the board has seen clicks and lists that nobody asked for, and nothing else."""
        return self.has_lists and self.kinds_seen <= _ONLY_TELEMETRY and not self.answers

    @property
    def fitted_events(self) -> int:
        """How many events the last fit covers."""
        return self._fitted_at[0]

    def refresh(self) -> None:
        votes, ledger = self.votes, self.votes.ledger
        votes.refresh()
        start, self._seen, changed = self._seen, len(votes.rows), self._known_entities != len(votes.names)
        if self._seen - start < _VECTORISE_FROM:
            for row in votes.rows[start:]:
                self.kinds_seen.add(kind := ledger.kind[row])
                self.answers += ledger.answers_request[row]
                if kind == kinds.ENTITY:
                    changed |= self._describe(row)
        else:
            many = votes.rows_since(start)
            row_kinds = ledger.kind.take(many)
            self.kinds_seen.update(np.flatnonzero(np.bincount(row_kinds)).tolist())
            self.answers += int(np.count_nonzero(ledger.answers_request.take(many)))
            changed |= sum(map(self._describe, many[row_kinds == kinds.ENTITY].tolist())) > 0
        if changed:
            self._known_entities = len(votes.names)
            self.active = [entity for entity in range(len(votes.names)) if entity not in self.retired]

    def pair_counts(self) -> PairCounts:
        """Of the comparisons alone, at their own weights."""
        return self._tally.counts()[0]

    def fit(self) -> Fit:
        """Bradley-Terry on all the votes so far, whatever the board's model."""
        fit_together([self])
        assert self._fit is not None
        return self._fit

    def recent_fit(self, stale_events: int) -> Fit:
        """The last fit, if it has every entity and misses few events. For proposals, never for verdicts."""
        fit = self._fit
        if fit and len(fit.strength) == len(self.names) and self._seen - self._fitted_at[0] <= stale_events:
            return fit
        return self.fit()

    def ratings(self) -> Floats:
        """By the board's model, on the Elo scale."""
        if self.settings.model == "elo":
            return self._elo.ratings(self.has_lists)
        return self.settings.initial_rating + POINTS_PER_LOGIT * self.fit().strength

    def _fitting(self) -> Fitting:
        settings = self.settings
        if not (self.has_lists or settings.side_bias or settings.weigh_judges or settings.half_life_days):
            return bradley_terry.from_counts(self._tally)
        pairs = Pairs(self.votes, self.has_lists, every_pick=settings.weigh_judges)
        pairs.decay(settings, self.votes.track.as_of)
        return bradley_terry.from_pairs(pairs, settings)

    def _state(self) -> tuple[int, int]:
        return self._seen, self.votes.track.as_of if self.settings.half_life_days else 0

    def _describe(self, row: int) -> bool:
        """Says whether the entity was retired or brought back."""
        if not (said := self.votes.ledger.details.get(row)):
            return False
        entity, changes = self.votes.at(row).entities[0], orjson.loads(said)
        details = self.details[entity] = {**self.details.get(entity, {}), **changes}
        if bool(details.get("retired")) == (entity in self.retired):
            return False
        self.retired ^= {entity}
        self.retirements[row] = entity in self.retired
        return True


def fit_together(boards: Sequence[Evidence]) -> None:
    """Brings each board's fit up to date. Far quicker than one by one when the boards are small."""
    if stale := [evidence for evidence in boards if evidence._fitted_at != evidence._state()]:
        fits = bradley_terry.fit_all([evidence._fitting() for evidence in stale])
        for evidence, fit in zip(stale, fits, strict=True):
            evidence._fit, evidence._fitted_at = fit, evidence._state()
