"""Who won, from one cell: a name, a side, a number, a score or a verdict such as `A>>B`."""

import re
from collections.abc import Collection, Iterable

import polars as pl

from streamrank.files.columns import MISSING
from streamrank.files.layouts.rows import Rows, as_numbers, mapped, tidied
from streamrank.files.names import plain

# An outcome is the share of the win that goes to `a`, or SKIP.
A, B, TIE, SKIP = 1.0, 0.0, 0.5, -1.0

SIDES = [("a", "b"), ("left", "right"), ("home", "away"), ("1", "2"), ("first", "second"), ("white", "black")]
RARER_SIDES = [("home", "visitor"), ("host", "guest"), ("red", "blue"), ("0", "1"), ("x", "y"), ("i", "j")]

_WORDS = {
    TIE: "tie tied draw drawn equal same both neither tiebothbad bothbad bothgood tieinconsistent",
    SKIP: "skip skipped",
    A: "a modela left first home true win won w",
    B: "b modelb right second away false loss lost lose l",
}
_UNPLAYED = re.compile(
    r"(?i)postponed|cancell?ed|abandoned|void|no (result|contest)|(not |un)played|tbd|[p?-] ?[-:] ?[p?-]"
)
_POINTS = r"(\d{1,9}(?:[.,]\d+)?|1/2|½)"
# What follows may be the half-time score, or say how the match ended. Shoot-outs are in brackets.
_SCORE = re.compile(
    rf"(?i)(?:\(\d+\) ?)?{_POINTS} ?[-:\u2013\u2014] ?{_POINTS}(?: ?(?:\(.*\)|a\.?e\.?t\.?|\d?ot|so))*"
)
_VERDICT = re.compile(r"(?i)\[*([ab]) ?(>>?|<<?|=) ?(?!\1)[ab]\]*")
# Arena-Hard counts "much better" as this many wins.
_DECISIVE = 3.0
_ASK = "which could be a side or an entity's name: say which with --winner-is side or --winner-is name"
_EXPECTED = (
    "where the winner is needed: one of the row's two names, a side (a, b, left, right, 1, 0), "
    "a score such as 2-1, or tie"
)


def holds_scores(texts: Collection[str]) -> bool:
    """Such as 2-1, in most of them."""
    return 2 * sum(bool(_SCORE.fullmatch(text)) for text in texts) > len(texts)


def sides_of(a: str, b: str) -> tuple[str, str]:
    """What sets two columns apart, such as ("home", "away"), or two empty strings."""
    for pairs in (SIDES, RARER_SIDES):
        for first, second in pairs + [pair[::-1] for pair in pairs]:
            for cut in (plain(a).partition, plain(a).rpartition):
                before, side, after = cut(first)
                if side and before + second + after == plain(b):
                    return first, second
    return "", ""


def read_winners(
    rows: Rows, column: str, header: tuple[str, str], a: pl.Series, b: pl.Series
) -> tuple[pl.DataFrame, str]:
    """Each row's `outcome`, null without an answer, and how they were read. `header` names `a` and `b`."""
    won = tidied(rows.text(column))
    won = won if rows.kept.all() else pl.select(pl.when(rows.kept).then(won)).to_series()
    name = mapped(won, rows.spelling, a.dtype)
    by_name = pl.select(pl.when(name == a).then(A).when(name == b).then(B)).to_series()
    named = set(won.filter(by_name.is_not_null()).unique().to_list())
    unnamed = set(won.filter(by_name.is_null()).unique().drop_nulls().to_list())
    blanks = [text for text in unnamed if text in MISSING or _UNPLAYED.fullmatch(text)]
    unnamed.difference_update(blanks)

    sides, reading = meanings(named | unnamed, column, header)
    outcome = mapped(won, sides.get, pl.Float64)
    winner_is = rows.options.winner_is
    # Where a cell could be a side or a name, the rest of the column must tell which.
    if winner_is is None and named <= sides.keys():
        if not named or any(sides.get(text, TIE) not in (TIE, SKIP) for text in unnamed):
            winner_is = "side"
        else:
            # Both readings fit. `A` is spelled as the entity is and not as the side is, but `a` is both.
            spelled_as_side = [text for text in named if text == text.lower() or text in header]
            rows.stop_at(won.is_in(spelled_as_side) & (by_name != outcome), column, _ASK)
    if winner_is != "side":
        words, reading = meanings(unnamed, column, header)[0], "the winner is a name"
        if winner_is == "name" or any(text.isdigit() for text in named):
            words = {text: meaning for text, meaning in words.items() if meaning in (TIE, SKIP)}
        if winner_is is None and (both := list(filter(rows.spelling, words))):
            rows.stop_at(by_name.is_null() & won.is_in(both), column, _ASK)
        outcome = by_name.fill_null(mapped(won, words.get, pl.Float64))
    rows.refuse(outcome.is_null() & ~won.is_in(blanks), column, _EXPECTED)

    votes = pl.DataFrame({"outcome": outcome})
    if decisive := [text for text in unnamed if _VERDICT.fullmatch(text) and re.search(">>|<<", text)]:
        votes = votes.with_columns(count=pl.when(won.is_in(decisive)).then(_DECISIVE).otherwise(1.0))
        reading += f", and >> counts {_DECISIVE:.0f} times"
    return votes, reading


def meanings(texts: Iterable[str], column: str, header: tuple[str, str]) -> tuple[dict[str, float], str]:
    """The outcome of each text that has one whatever the entities are called, and how they were read."""
    texts = list(texts)
    values = as_numbers(pl.Series(texts, dtype=pl.String))
    numbers = {text: value for text, value in zip(texts, values, strict=True) if value is not None}
    sides = sides_of(*header)
    found, reading = _numbered(numbers, plain(column), sides)
    keys = {text: plain(text) for text in texts if text not in numbers}
    present = set(keys.values())

    words = {word: outcome for outcome, group in _WORDS.items() for word in group.split()}
    if 2 in numbers.values() or "1" in sides:
        words["x"] = TIE
    # The header has the last word, so `--a right --b left` turns `left` round too.
    for name, side, outcome in zip(header, sides, (A, B), strict=True):
        words |= {word: outcome for word in (plain(name), side) if word and not word.isdigit()}
    if "home" in sides and "b" not in present and (present & {"h", "d"} or "A" in texts):
        words |= {"h": words["home"], "a": 1 - words["home"], "d": TIE}
    elif present & {"w", "l"}:
        words |= {"d": TIE, "t": TIE}
    turned = sides[::-1] in SIDES + RARER_SIDES

    for text, key in keys.items():
        if score := _SCORE.fullmatch(text):
            first, second = (TIE if n in ("1/2", "½") else float(n.replace(",", ".")) for n in score.groups())
            found[text], reading = (
                TIE if first == second else float((first > second) != turned),
                "the higher score wins",
            )
        elif verdict := _VERDICT.fullmatch(text):
            is_a = (verdict[1] in "aA") == (">" in verdict[2])
            found[text] = TIE if verdict[2] == "=" else float(is_a != turned)
        elif key in words:
            found[text] = words[key]
    return found, reading


def _numbered(numbers: dict[str, float], column: str, sides: tuple[str, str]) -> tuple[dict[str, float], str]:
    """All the numbers of a column settle its scale together."""
    values = set(numbers.values())
    has_shares = any(0 < value < 1 for value in values)
    if not values:
        return {}, "the winner is a side"
    if set(sides) == {"0", "1"}:
        scale, reading = {float(sides[0]): A, float(sides[1]): B, 0.5: TIE}, "the winner is a side"
    elif any(1 < value <= 2 for value in values) or (
        column == "preference" and "2" in sides and not has_shares
    ):
        # AlpacaEval's scale.
        turned = sides[0] == "2"
        scale = {value: value - 1 if turned else 2 - value for value in values if 1 <= value <= 2}
        scale |= {0.5: TIE} if has_shares else {0.0: TIE}
        reading = f"{2 if turned else 1} means that a won" + (", and 0 is a tie" if 0 in values else "")
    elif -1 in values and column in ("result", "outcome") and not has_shares:
        scale, reading = {1.0: A, -1.0: B, 0.0: TIE}, "1 means that a won, and -1 that b did"
    else:
        scale, reading = {value: value for value in values if 0 <= value <= 1}, "1 means that a won"
    return {text: round(scale[value], 12) for text, value in numbers.items() if value in scale}, reading
