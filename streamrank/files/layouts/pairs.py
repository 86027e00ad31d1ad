"""Layouts in which a row is about two entities. They differ in how it says who won."""

import re
from collections.abc import Iterator
from typing import ClassVar

import polars as pl

from streamrank.files.columns import Columns
from streamrank.files.layouts.rows import Rows, as_numbers, mapped
from streamrank.files.layouts.two_sides import DRAWN, MOST_GUESSED, SAYS_WHO_WON, Pair, twins_of
from streamrank.files.layouts.winners import TIE, A, B, meanings, read_winners
from streamrank.files.names import plain
from streamrank.files.options import ReadOptions

# `Winner/tie` holds those that drew as well.
_HAS_WON = re.compile("(?<!not)(?<!non)(?<!un)(?<!dis)(winner|winning|chosen|preferred)(?!tie|ortie)|^wteam")
_NOT_A_SCORE = re.compile("win|won|loss|games|played|total|count|freq|year|rank|age|id$")


class WinnerAndLoser(Pair):
    about = "a winner and a loser"
    flags = ("a", "b")

    def _find_outcome(self) -> bool:
        self.find_count()
        # `winner, loser, wins, losses` is a count for each side.
        is_tally = self.free("losses") and plain(self.roles.get("count", "")) == "wins"
        return not is_tally and bool(_HAS_WON.search(plain(self.roles["a"])))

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
        plain_verdicts = [key for key in Verdict._names if any(map(self._holds_winners, self.free(key)))]
        found = self.take("winner", self._names + plain_verdicts)
        self.find_count()
        return found

    def _results(self, rows: Rows, a: pl.Series, b: pl.Series) -> list[pl.DataFrame]:
        votes, self.reading = read_winners(rows, self.roles["winner"], self._header, a, b)
        if (drawn := self._drawn(rows) if self.reading == "1 means that a won" else None) is not None:
            votes = votes.with_columns(votes["outcome"].set(drawn, TIE))
        if not self.options.winner and self.columns.holds_numbers(self.roles["winner"]):
            self._check_against_scores(rows, votes["outcome"])
        return [votes]

    def _holds_winners(self, column: str) -> bool:
        """Names or sides leave no doubt, so they come before any scores."""
        cells, sides = set(self.columns.cells(column)), {"a", "b", *map(plain, self._header)}
        cells = {cell for cell in cells if plain(cell) not in DRAWN}
        names = {cell for side in self._header for cell in self.columns.cells(side)}
        is_named = cells <= names or set(map(plain, cells)) <= sides
        return bool(cells) and is_named and not self.columns.holds_numbers(column)

    def _check_against_scores(self, rows: Rows, outcomes: pl.Series) -> None:
        """Some files count their sides from 0, which only the scores can show."""
        for first, second in (map(self.free, keys) for keys in self._score_keys()):
            if first and second:
                lead = as_numbers(rows.text(first[0])) - as_numbers(rows.text(second[0]))
                agreement = (lead * (outcomes - TIE)).sign()
                if agreement.sum() < 0:
                    cause = (
                        "and mostly contradicts the scores: choose with --winner, or --score-a and --score-b"
                    )
                    rows.stop_at(agreement < 0, self.roles["winner"], cause)

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        for a, b in cls._guessed_entities(columns, options):
            names = {*columns.cells(a), *columns.cells(b)}
            likely = [name for name in columns.names[:MOST_GUESSED] if SAYS_WHO_WON.search(plain(name))]
            likely = [name for name in likely if not any(name in twins for twins in twins_of(columns))]
            # Small numbers may as well be scores or counts, and a yes may answer anything.
            others = [name for name in columns.names[:MOST_GUESSED] if not columns.holds_numbers(name)]
            for name in likely + [name for name in others if not columns.holds_yes_or_no(name)]:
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
        found = self.take_pair(("score_a", "score_b"), self._score_keys())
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
            pair = scored or [name for name in numeric if not columns.numbers_the_rows(name)]
            if len(pair) == 2 and (scored or not any(_NOT_A_SCORE.search(plain(name)) for name in pair)):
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
        self.take("ties", ["ties", "draws", *DRAWN])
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

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        for a, b in cls._guessed_entities(columns, options):
            # The counts may be found once the entities are named.
            yield {"a": a, "b": b}
            for first, second in twins_of(columns):
                if re.search("win|won", plain(first)):
                    yield {"a": a, "b": b, "wins_a": first, "wins_b": second}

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

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        return iter(())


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
