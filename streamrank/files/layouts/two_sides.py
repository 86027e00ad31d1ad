"""What all layouts share in which a row is about two entities: finding them, and their features."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import ClassVar

import polars as pl

from streamrank.files.columns import Columns
from streamrank.files.layouts.base import Layout
from streamrank.files.layouts.rows import Rows
from streamrank.files.layouts.times import holds_dates
from streamrank.files.layouts.winners import RARER_SIDES, SIDES, holds_scores, sides_of
from streamrank.files.names import plain
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, quoted
from streamrank.messages import limits

_Pairs = list[tuple[str, str]]


def _sided(nouns: Sequence[str], sides: Sequence[tuple[str, str]]) -> _Pairs:
    forms = ("{noun}{side}", "{side}{noun}", "{noun}{side}id", "{side}team{noun}", "team{side}{noun}")
    return [
        (form.format(noun=noun, side=first), form.format(noun=noun, side=second))
        for form in forms
        for noun in nouns
        for first, second in sides
    ]


_THINGS = ["", "model", "team", "player", "entity", "item", "name", "option", "candidate", "system"]
_WON_AND_LOST = [
    ("winner", "loser"),
    ("winning", "losing"),
    ("chosen", "rejected"),
    ("preferred", "rejected"),
    ("chosen", "notchosen"),
]
# In order of preference, as `plain` spells them.
_ENTITIES = _sided(_THINGS, SIDES) + [(f"winner{end}", f"loser{end}") for end in ("", "name", "id")]
_ENTITIES += _sided(["generator"], SIDES) + _sided(_THINGS[1:], _WON_AND_LOST) + _WON_AND_LOST
_ENTITIES += [("ht", "at"), ("wteamid", "lteamid"), ("row", "col"), ("baseline", "model")]
_ANSWERS = ["response", "output", "answer", "completion", "text"]
_LENGTHS = ["length", "len", "tokens", "ntokens", "numtokens", "chars", "words"]
DRAWN = ["tie", "tied", "draw", "istie", "isdraw", "winnertie"]
_TEAMS = re.compile(r"(winner|loser)[2-9]|(team|side)[12ab](player|member|p)[2-9]|(home|away)player[2-9]")
# Flags are guessed from this many columns.
MOST_GUESSED = 50
SAYS_WHO_WON = re.compile("win|won|result|outcome|label|pref|choice|chose|verdict|better|picked")


@lru_cache(1)
def twins_of(columns: Columns) -> _Pairs:
    """Columns whose names differ only by side, such as `school1` and `school2`."""
    found = dict[tuple[str, str], None]()
    for key, (name, *_) in columns.by_key.items():
        for first, second in SIDES + RARER_SIDES + _WON_AND_LOST:
            for before, side, after in (key.partition(first), key.rpartition(first)) if first in key else ():
                if side and (others := columns.by_key.get(before + second + after)):
                    found[name, others[0]] = None
    return list(found)


def holds_teams(columns: Columns) -> bool:
    return any(map(_TEAMS.match, columns.by_key))


class Pair(Layout):
    """Finds the two entities, and their features. A subclass finds who won."""

    _no_vote: ClassVar[str] = "rows without an answer"

    def fits(self) -> bool:
        if not (self.take_pair(("a", "b"), _ENTITIES) or self._take_twins()) or not self._find_outcome():
            return False
        self._find_features()
        return True

    def read(self, rows: Rows) -> pl.DataFrame:
        a, b = self._entities(rows)
        rows.leave_out(a == b, "rows that compare an entity with itself")
        results = self._results(rows, a, b)
        answered = pl.select(pl.any_horizontal(result["outcome"].is_not_null() for result in results))
        rows.leave_out(~answered.to_series(), self._no_vote)
        for side, found in (("a", a), ("b", b)):
            if side in self.roles:
                rows.check_names(found, self.roles[side])
        features = {
            name: [self._feature(rows, column) for column in pair] for name, pair in self.features.items()
        }
        votes = []
        for result in results:
            # Whoever was shown first is `a`.
            step = -1 if "swapped" in result.columns else 1
            result = result.with_columns(row=rows.index, **dict(zip("ab", (a, b)[::step], strict=True)))
            if features:
                numbers = [pl.concat_list(pair[::step]).alias(name) for name, pair in features.items()]
                result = result.with_columns(features=pl.struct(numbers))
            votes.append(result.drop("swapped", strict=False).drop_nulls("outcome"))
        if len(votes) == 1:
            return votes[0]
        return pl.concat(votes, how="diagonal").sort("row", maintain_order=True)

    @abstractmethod
    def _find_outcome(self) -> bool: ...

    @abstractmethod
    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        """For each vote that a row can hold, every row's `outcome`, which is null if it holds none."""

    @property
    def _header(self) -> tuple[str, str]:
        return self.roles.get("a", "a"), self.roles["b"]

    def _entities(self, rows: Rows) -> list[pl.Series]:
        return rows.entities(*map(rows.text, self._header))

    def _beside(self, nouns: Sequence[str]) -> _Pairs:
        """The keys of columns on the same sides as the entities, whichever way round those were named."""
        a, b = map(plain, self._header)
        sides = [
            pair for pair in (sides_of(a, b), *_WON_AND_LOST) if pair[0] and pair[0] in a and pair[1] in b
        ]
        return (
            [(a + noun, b + noun) for noun in nouns]
            + _sided(nouns, sides)
            + [(noun + a, noun + b) for noun in nouns]
        )

    def _score_keys(self) -> _Pairs:
        # football-data.co.uk's, openfootball's and Sports Reference's.
        known = [
            ("fthg", "ftag"),
            ("hg", "ag"),
            ("scoreft0", "scoreft1"),
            ("score0", "score1"),
            ("ptsw", "ptsl"),
        ]
        is_turned = sides_of(*self._header)[::-1] in SIDES
        return self._beside(["score", "goals", "points", "pts"]) + [
            (second, first) if is_turned else (first, second) for first, second in known
        ]

    def _drawn(self, rows: Rows) -> pl.Series | None:
        """Where a column of its own marks a tie."""
        for key in (*DRAWN, "outcome", "result"):
            for column in self.free(key):
                marks = ["tie", "draw", *(["1", "1.0", "true", "yes"] if key in DRAWN else [])]
                self.reading += f", unless {quoted(column)} marks a tie"
                return rows.text(column).str.to_lowercase().is_in(marks).fill_null(False)
        return None

    def _take_twins(self) -> bool:
        """Under any other noun, if only one pair of columns holds names."""
        found = [
            (plain(one), plain(other))
            for one, other in twins_of(self.columns)
            if not self.columns.holds_numbers(one)
            and not self.columns.holds_yes_or_no(one)
            and not any(noun in plain(one) for noun in _ANSWERS)
        ]
        named = [pair for pair in found if pair[0].endswith("name")] or found
        return len(named) == 1 and not holds_teams(self.columns) and self.take_pair(("a", "b"), named)

    def _find_features(self) -> None:
        asked = self.options.features
        for item in ["length"] if asked is None else filter(None, asked.split(",")):
            name, _, pair = item.strip().partition("=")
            if pair.count(":") == 1:
                first, second = (self.columns.named("features", column) for column in pair.split(":"))
                self.features[name] = first, second
            elif not pair and (found := self._feature_columns(name)):
                self.features[name] = found
            elif asked:
                raise BadFile(
                    f"no two columns hold feature {quoted(name)}: give --features NAME=COLUMN:COLUMN"
                )

    def _feature_columns(self, name: str) -> tuple[str, str] | None:
        for nouns in (_LENGTHS, _ANSWERS) if name == "length" else ([plain(name)],):
            for keys in self._beside(nouns):
                first, second = map(self.free, keys)
                if first and second and (nouns is _ANSWERS or self.columns.holds_numbers(first[0])):
                    return first[0], second[0]
        return None

    def _feature(self, rows: Rows, column: str) -> pl.Series:
        """A column of text gives its length in characters."""
        cells = self.columns.cells(column)
        is_answer = any(plain(column) in keys for keys in self._beside(_ANSWERS))
        if is_answer or (cells and not self.columns.holds_numbers(column, but=len(cells) // 2)):
            return rows.text(column).str.len_chars().fill_null(0).cast(pl.Float64)
        return rows.numbers(column, "a number", -limits.FEATURE, limits.FEATURE)

    @classmethod
    def _guessed_entities(cls, columns: Columns, options: ReadOptions) -> _Pairs:
        """Two columns of entities tend to share names."""
        scores = {name for name in columns.names[:MOST_GUESSED] if holds_scores(columns.cells(name))}
        if (found := cls(columns, options)).take_pair(("a", "b"), _ENTITIES):
            return [found._header] if scores.isdisjoint(found._header) else []
        others = [name for name in columns.names[:MOST_GUESSED] if not SAYS_WHO_WON.search(plain(name))]
        cells = {name: set(columns.cells(name)) for name in others if not columns.holds_yes_or_no(name)}
        cells = {name: own for name, own in cells.items() if not (own and holds_dates(name, list(own)))}
        cells = {name: own for name, own in cells.items() if name not in scores}
        texts, twins = {name for name in cells if not columns.holds_numbers(name)}, twins_of(columns)
        is_any_likely = len(columns.rows) < 4 or len(others) < len(columns.names[:MOST_GUESSED])

        def likelihood(pair: tuple[str, str]) -> tuple[bool, bool, int]:
            return texts.issuperset(pair), pair in twins, len(cells[pair[0]] & cells[pair[1]])

        def is_likely(pair: tuple[str, str]) -> bool:
            are_texts, are_twins, shared = likelihood(pair)
            # Any two columns of numbers may share some.
            return (are_texts and are_twins) or ((are_texts or are_twins) and (shared > 0 or is_any_likely))

        return sorted(filter(is_likely, combinations(cells, 2)), key=likelihood, reverse=True)[:3]
