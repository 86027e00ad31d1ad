"""All that is known about one board. Strategies and rankings read it, and nothing else."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrank.arrays import Floats, ratios, sums
from streamrank.engine.tasks import LENGTH, Tasks
from streamrank.messages import kinds
from streamrank.models import bradley_terry
from streamrank.models.base import POINTS_PER_LOGIT, Estimates, OnlineModel, model_of
from streamrank.models.bradley_terry import Fit
from streamrank.models.observations import Observations
from streamrank.store.selection import Selection, select
from streamrank.store.tally import SAMPLE, Tally
from streamrank.store.votes import Description, Votes
from streamrank.strategies.scope import Scope

_TELEMETRY = kinds.PICKS | kinds.ACTIONS


class Evidence:
    """Its votes and names only grow. A retraction or a change of settings makes a new Evidence."""

    def __init__(self, votes: Votes) -> None:
        self.votes, self.settings, self.names = votes, votes.settings, votes.names
        # The entities that are not retired, in order; which may meet; and a number that changes with either.
        self.active: list[int] = []
        self.scope: Scope | None = None
        self.roster = 0
        # What `entity` events said, for the entities of which they said anything.
        self.details: dict[int, dict[str, Any]] = {}
        self.retired: set[int] = set()
        # By place among the votes, the events that retired an entity (True) or brought one back.
        self.retirements: dict[int, bool] = {}
        # None until a `task` or `response` event.
        self.tasks: Tasks | None = None
        # How many events the last fit covers, and the clicks among them that joined nothing.
        self.fitted_events, self.unjoined_clicks = -1, 0
        self._fit: Fit | None = None
        self._estimates: tuple[int, Estimates] | None = None
        self._seen = self._known_entities = self._texts = 0
        self._tally: Tally | None = None
        self._follow()

    @property
    def is_telemetry(self) -> bool:
        """Whether the board has seen clicks and lists that nobody asked for, and nothing else."""
        seen = self.votes.kinds_seen
        return bool(seen & _TELEMETRY) and seen <= _TELEMETRY | kinds.CONTROLS and not self.votes.has_answers

    @property
    def askable(self) -> list[int]:
        return self.scope.askable if self.scope else self.active

    def sizes(self) -> tuple[int, ...]:
        return (self._seen - self._texts,)

    def refresh(self) -> bool:
        """As `Votes.refresh`."""
        if not self.votes.refresh():
            return False
        if self._seen < len(self.votes):
            self._follow()
        return True

    def observations(self, *, merged: bool = True) -> Observations:
        """Unless `merged`, there is one for each vote, in log order."""
        return self._selection(merged=merged).observations

    def with_lengths(self, observations: Observations) -> Observations:
        """With those of the responses, if the board holds length equal."""
        control = self.settings.control
        return (
            self.tasks.with_lengths(observations, control)
            if self.tasks and LENGTH in control
            else observations
        )

    def fit(self) -> Fit:
        """Bradley-Terry on all the votes so far, whatever the board's model."""
        if self.fitted_events != self._seen:
            _fit([self], self._selection())
        assert self._fit is not None
        return self._fit

    def recent_fit(self, stale_events: int) -> Fit:
        """The last fit, if it has every entity and misses few events. For proposals, never for verdicts."""
        fit = self._fit
        if fit and len(fit.strength) == len(self.names) and self._seen - self.fitted_events <= stale_events:
            return fit
        return self.fit()

    def estimates(self) -> Estimates:
        """By the board's model."""
        if (model := model_of(self.settings)) is bradley_terry:
            return self.fit()
        done, estimates = self._estimates or (0, None)
        if estimates is None or done < self._seen:
            # A late click changes an earlier impression, so there is then nothing to build on.
            if (
                estimates
                and isinstance(model, OnlineModel)
                and self.votes.kinds_seen.isdisjoint(kinds.ACTIONS)
            ):
                later = select([self.votes], self.settings, done).observations
                estimates = model.update(estimates, later, self.settings)
            else:
                [estimates] = model.fit(self.observations(merged=False), self.settings)
            self._estimates = self._seen, estimates
        return estimates

    def ratings(self) -> Floats:
        """By the board's model, on the Elo scale. A component's anchors have their given mean."""
        ratings = self.settings.initial_rating + POINTS_PER_LOGIT * self.estimates().strength
        if not self.settings.anchor:
            return ratings
        given = {self.votes.number_of(name): rating for name, rating in self.settings.anchor.items()}
        anchors, component = [number for number in given if number >= 0], self.fit().component
        shifts = np.array([given[number] for number in anchors]) - ratings[anchors]
        totals = (sums(component[anchors], each, len(ratings)) for each in (shifts, np.ones(len(anchors))))
        return ratings + ratios(*totals)[component]

    def _selection(self, *, merged: bool = True) -> Selection:
        if len(self.votes) < SAMPLE or not merged:
            selection = select([self.votes], self.settings)
        else:
            self._tally = self._tally or Tally(self.votes)
            selection = self._tally.select()
        return selection._replace(observations=self.with_lengths(selection.observations))

    def _follow(self) -> None:
        roster = self.roster
        changed = sum(map(self._describe, self.votes.descriptions(self._seen))) > 0
        if changed or self._known_entities != len(self.names):
            everyone = range(len(self.names))
            self.active = [e for e in everyone if e not in self.retired] if self.retired else list(everyone)
            self.roster += 1
        if (self.tasks or self.settings.focus) and (self.roster != roster or not self.scope):
            focus = {*map(self.votes.number_of, self.settings.focus)} - self.retired - {-1}
            answered = self.tasks.answered if self.tasks else None
            self.scope = Scope(self.active, answered, focus if self.settings.focus else None)
        self._seen, self._known_entities = len(self.votes), len(self.names)

    def _describe(self, event: Description) -> bool:
        """Says whether that may have changed what can be asked."""
        if event.kind != kinds.ENTITY:
            self.tasks = self.tasks or Tasks(self.votes.board)
            self.tasks.add(event, self.names)
            self._texts += 1
            return True
        if (entity := event.entity) is None or not event.said:
            return False
        details = self.details[entity] = self.details.get(entity, {}) | event.said
        if bool(details.get("retired")) == (entity in self.retired):
            return False
        self.retired ^= {entity}
        self.retirements[event.place] = entity in self.retired
        return True


def fit_together(boards: Sequence[Evidence]) -> None:
    """Fits the small boards among these, which are of one ledger. That is far quicker than one by one."""
    alike: defaultdict[int, list[Evidence]] = defaultdict(list)
    for evidence in boards:
        if evidence.fitted_events != len(evidence.votes) < SAMPLE and not evidence.tasks:
            alike[id(evidence.settings)].append(evidence)
    for some in alike.values():
        settings = some[0].settings
        selection = select([evidence.votes for evidence in some], settings)
        _fit(some, selection)
        if (model := model_of(settings)) is not bradley_terry:
            for evidence, estimates in zip(some, model.fit(selection.observations, settings), strict=True):
                evidence._estimates = len(evidence.votes), estimates


def _fit(boards: Sequence[Evidence], selection: Selection) -> None:
    fits = bradley_terry.fit(selection.observations, boards[0].settings)
    for evidence, fit, unjoined in zip(boards, fits, selection.unjoined_clicks.tolist(), strict=True):
        evidence._fit, evidence.fitted_events, evidence.unjoined_clicks = fit, len(evidence.votes), unjoined
