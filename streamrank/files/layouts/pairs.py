"""Layouts in which a row is about two entities."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import ClassVar

import polars as pl

from streamrank.files.layouts.base import Columns, Layout
from streamrank.files.layouts.rows import Rows, as_numbers, mapped
from streamrank.files.layouts.winners import RARER_SIDES, SIDES, TIE, A, B, meanings, read_winners, sides_of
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
]
# In order of preference, as `plain` spells them.
_ENTITIES = _sided(_THINGS, SIDES) + [(f"winner{end}", f"loser{end}") for end in ("", "name", "id")]
_ENTITIES += _sided(["generator"], SIDES) + _sided(_THINGS[1:], _WON_AND_LOST) + _WON_AND_LOST
_ENTITIES += [("ht", "at"), ("wteamid", "lteamid"), ("row", "col"), ("baseline", "model")]
_ANSWERS = ["response", "output", "answer", "completion", "text"]
_LENGTHS = ["length", "len", "tokens", "ntokens", "numtokens", "chars", "words"]
_DRAWN = ["tie", "tied", "draw", "istie", "isdraw", "winnertie"]
_TEAMS = re.compile(r"(winner|loser)[2-9]|(team|side)[12ab](player|member|p)[2-9]|(home|away)player[2-9]")
# Flags are guessed from this many columns.
_MOST_GUESSED = 50


def _twins(columns: Columns) -> _Pairs:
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

    def _drawn(self, rows: Rows) -> pl.Series | None:
        """Where a column of its own marks a tie."""
        for key in (*_DRAWN, "outcome", "result"):
            for column in self.free(key):
                marks = ["tie", "draw", *(["1", "1.0", "true", "yes"] if key in _DRAWN else [])]
                self.reading += f", unless {quoted(column)} marks a tie"
                return rows.text(column).str.to_lowercase().is_in(marks).fill_null(False)
        return None

    def _take_twins(self) -> bool:
        """Under any other noun, if only one pair of columns holds names."""
        found = [
            (plain(one), plain(other))
            for one, other in _twins(self.columns)
            if self.columns.cells(one)
            and not self.columns.holds_numbers(one)
            and not set(map(str.lower, self.columns.cells(one))) <= {"true", "false", "yes", "no"}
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
        if self.columns.cells(column) and not self.columns.holds_numbers(column):
            return rows.text(column).str.len_chars().fill_null(0).cast(pl.Float64)
        return rows.numbers(column, "a number", -limits.FEATURE, limits.FEATURE)

    @classmethod
    def _guessed_entities(cls, columns: Columns, options: ReadOptions) -> _Pairs:
        """Two columns of entities tend to share names."""
        if (found := Winner(columns, options)).take_pair(("a", "b"), _ENTITIES):
            return [found._header]
        cells = {name: set(columns.cells(name)) for name in columns.names[:_MOST_GUESSED]}
        twins, is_short = _twins(columns), len(columns.rows) < 4

        def likelihood(pair: tuple[str, str]) -> tuple[bool, bool, int]:
            shared = len(cells[pair[0]] & cells[pair[1]])
            return not any(map(columns.holds_numbers, pair)), pair in twins, shared

        pairs = [
            pair
            for pair in combinations(filter(cells.get, cells), 2)
            if is_short or any(likelihood(pair)[1:])
        ]
        return sorted(pairs, key=likelihood, reverse=True)[:3]


class WinnerAndLoser(Pair):
    about = "a winner and a loser"
    flags = ("a", "b")

    def _find_outcome(self) -> bool:
        self.find_count()
        # `winner, loser, wins, losses` is a count for each side.
        is_tally = self.free("losses") and plain(self.roles.get("count", "")) == "wins"
        return not is_tally and bool(
            re.match("winner|winning|chosen|preferred|wteam", plain(self.roles["a"]))
        )

    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        self.reading = "a wins"
        outcome = pl.repeat(A, len(a), eager=True).set(a.is_null() & b.is_null(), None)
        drawn = self._drawn(rows)
        return [pl.DataFrame({"outcome": outcome if drawn is None else outcome.set(drawn, TIE)})]


class Winner(Pair):
    about = "two entities and who won"
    flags = ("a", "b", "winner")
    _names: ClassVar[list[str]] = ["winner", "outcome"]

    def _find_outcome(self) -> bool:
        found = self.take("winner", self._names)
        self.find_count()
        return found

    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        votes, self.reading = read_winners(rows, self.roles["winner"], self._header, a, b)
        if (drawn := self._drawn(rows) if self.reading == "1 means that a won" else None) is not None:
            votes = votes.with_columns(votes["outcome"].set(drawn, TIE))
        return [votes]

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        for a, b in cls._guessed_entities(columns, options):
            names = {*columns.cells(a), *columns.cells(b)}
            for name in columns.names[:_MOST_GUESSED]:
                cells = set() if name in (a, b) else set(columns.cells(name))
                if cells and cells <= names | meanings(cells, name, (a, b))[0].keys():
                    yield {"a": a, "b": b, "winner": name}


class Verdict(Winner):
    """Under a name that says less, so that two scores come first."""

    _names: ClassVar[list[str]] = [
        *("label", "result", "preference", "choice", "selectedentityid", "ftr", "res", "verdict", "vote"),
        *(
            "winnername",
            "winnerid",
            "winningteam",
            "preferred",
            "chosen",
            "selected",
            "judgment",
            "judgement",
        ),
        *("decision", "ft", "fulltime", "finalscore", "score"),
    ]


class Scores(Pair):
    about = "two entities and their scores"
    flags = ("a", "b", "score_a", "score_b")
    _no_vote = "rows without a score"

    def _find_outcome(self) -> bool:
        # football-data.co.uk's, and openfootball's.
        known = [("fthg", "ftag"), ("hg", "ag"), ("scoreft0", "scoreft1"), ("score0", "score1")]
        step = -1 if sides_of(*self._header)[::-1] in SIDES else 1
        pairs = self._beside(["score", "goals", "points", "pts"]) + [
            (pair[::step][0], pair[::step][1]) for pair in known
        ]
        found = self.take_pair(("score_a", "score_b"), pairs)
        self.find_count()
        return found

    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        self.reading = "the higher score wins"
        columns = self.roles["score_a"], self.roles["score_b"]
        first, second = scores = [as_numbers(rows.text(column)) for column in columns]
        unplayed = rows.is_missing(columns[0]) & rows.is_missing(columns[1])
        for column, score in zip(columns, scores, strict=True):
            rows.refuse(score.is_null() & ~unplayed, column, "where a score is needed")
        return [pl.DataFrame({"outcome": ((first - second).sign() + 1) / 2})]

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        for a, b in cls._guessed_entities(columns, options):
            numeric = [name for name in columns.names if name not in (a, b) and columns.holds_numbers(name)]
            scored = [name for name in numeric if re.search("score|goal|point|pts|runs", plain(name))]
            if len(pair := scored or numeric) == 2:
                yield {"a": a, "b": b, "score_a": pair[0], "score_b": pair[1]}


class Wins(Pair):
    """Also a winner in one-hot form, which is a count of one."""

    about = "two entities and how often each won"
    flags: ClassVar[tuple[str, ...]] = ("a", "b", "wins_a", "wins_b", "ties")
    _no_vote = "rows without a game"

    def _find_outcome(self) -> bool:
        pairs = self._beside(["wins", "win", "won", "winner", "nwins", "votes", "count"])
        pairs += [("wins", "losses"), ("win", "loss"), ("won", "lost")]
        found = self.take_pair(("wins_a", "wins_b"), pairs)
        self.take("ties", ["ties", "draws", *_DRAWN])
        return found

    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        self.reading = "each win is a vote"
        outcomes = {"wins_a": A, "wins_b": B, "ties": TIE}
        counts = {
            outcomes[role]: self._counts(rows, self.roles[role]) for role in outcomes if role in self.roles
        }
        lacking = counts[A].is_null() != counts[B].is_null()
        rows.table.left_out["missing counts"] += int((lacking & rows.kept).sum())
        if TIE not in counts and "winner" in plain(self.roles["wins_a"]):
            counts[TIE] = ((counts[A] == 0) & (counts[B] == 0)).cast(pl.Float64)
        return [
            pl.DataFrame({"count": count}).with_columns(outcome=pl.when(count > 0).then(outcome))
            for outcome, count in counts.items()
        ]

    def _counts(self, rows: Rows, column: str) -> pl.Series:
        marks = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
        marked = mapped(rows.text(column), lambda text: marks.get(text.lower()), pl.Float64)
        if marked.count() == rows.table.filled[column]:
            return marked
        return rows.counts(column)


class OneHot(Wins):
    """`--winner` names one of the columns, and the others must not be lost."""

    flags = ("a", "b", "winner")

    def _find_outcome(self) -> bool:
        named = self.roles.pop("winner", None)
        return bool(named) and super()._find_outcome() and named in self.roles.values()


class BothOrders(Pair):
    """A judge's two verdicts, with the answers swapped for the second: Arena-Hard's and MT-Bench's."""

    about = "a verdict for each order of two answers"
    flags = ("a", "b")

    def fits(self) -> bool:
        # Arena-Hard's first version names only the model that was tested.
        if self.free("games0score") and not self.free("baseline") and self.take("b", ["model"]):
            return self._find_outcome()
        return super().fits()

    def _find_outcome(self) -> bool:
        return self.take_pair(("first", "second"), [("games0score", "games1score"), ("g1winner", "g2winner")])

    def _entities(self, rows: Rows) -> list[pl.Series]:
        if "a" in self.roles:
            return super()._entities(rows)
        return rows.entities(pl.repeat("baseline", rows.table.rows, eager=True), rows.text(self.roles["b"]))

    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        first, self.reading = read_winners(rows, self.roles["first"], self._header, a, b)
        # MT-Bench names the winner's column, and Arena-Hard the side on which it was shown.
        header = self._header[::-1] if plain(self.roles["second"]) == "g2winner" else self._header
        second, reading = read_winners(rows, self.roles["second"], header, b, a)
        self.reading = max(self.reading, reading, key=len)
        lacking = first["outcome"].is_null() != second["outcome"].is_null()
        rows.table.left_out["missing verdicts"] += int((lacking & rows.kept).sum())
        return [first, second.with_columns(swapped=True)]
