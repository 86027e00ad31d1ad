"""Who won each row of a table: from a side, a name, 1 and 0, or two scores."""

import polars as pl

from streamrank.files.layout import Layout, plain, sides_of
from streamrank.files.records import BadFile, quoted
from streamrank.files.table import Table, cell

_OUTCOME = pl.Enum(["a", "b", "tie", "skip"])
_A, _B, _TIE = (pl.lit(outcome, _OUTCOME) for outcome in ("a", "b", "tie"))
_NO_WINNER = {
    "tie": "tie tied draw drawn equal both neither tiebothbad bothbad bothgood 0.5 0,5 1/2-1/2",
    "skip": "skip skipped",
}
_SIDES = {
    "a": "a modela left first home 1 1.0 1,0 true 1-0",
    "b": "b modelb right second away 0 0.0 0,0 false 0-1",
}
_NOT_PLAYED = ["NA", "N/A", "NaN", "nan", "null", "NULL", "-"]
_ASK = "which could be a side or an entity's name: say which with --winner-is side or --winner-is name"
_EXPECTED = "where the winner is needed: one of the row's two names, a side (a, b, left, right, 1, 0) or tie"


def read_outcomes(table: Table, layout: Layout, winner_is: str | None) -> tuple[list[pl.Series], str]:
    """A series for each frame, null for a match without a score, and a few words on how it was read."""
    if winner_is not in (None, "name", "side"):
        raise BadFile(f"--winner-is takes name or side, not {quoted(winner_is or '')}")
    if layout.winner:
        outcome, reading = _from_winner(table, layout, layout.winner, winner_is)
    elif layout.score_a and layout.score_b:
        outcome, reading = _from_scores(table, layout.score_a, layout.score_b), "the higher score wins"
    else:
        outcome, reading = _from_order(table)
    outcomes = []
    for frame in table.frames():
        outcomes.append(frame.with_columns(outcome=outcome)["outcome"])
        if layout.winner and outcomes[-1].has_nulls():
            table.refuse(frame, outcomes[-1].is_null(), layout.winner, _EXPECTED)
    return outcomes, reading


def number(column: str) -> pl.Expr:
    """Null unless the cell is a finite number. A decimal comma is read where it cannot mark thousands."""
    text = cell(column).str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$|^(-?0),(\d+)$", "${1}${3}.${2}${4}")
    value = text.cast(pl.Float64, strict=False)
    return pl.when(value.is_finite()).then(value)


def _from_scores(table: Table, score_a: str, score_b: str) -> pl.Expr:
    unplayed = pl.all_horizontal(cell(s).is_null() | cell(s).is_in(_NOT_PLAYED) for s in (score_a, score_b))
    for frame in table.frames():
        for score in (score_a, score_b):
            table.refuse(frame, number(score).is_null() & ~unplayed, score, "where a score is needed")
    lead = number(score_a) - number(score_b)
    return pl.when(lead > 0).then(_A).when(lead < 0).then(_B).when(lead == 0).then(_TIE)


def _from_order(table: Table) -> tuple[pl.Expr, str]:
    """A winner and a loser, unless a third column says that they drew."""
    for column in table.columns:
        if plain(column) in ("outcome", "result", "tie", "draw", "istie", "isdraw"):
            marks = ["tie", "draw"] + ([] if plain(column) in ("outcome", "result") else ["1", "true", "yes"])
            drawn = cell(column).str.to_lowercase().is_in(marks)
            return pl.when(drawn).then(_TIE).otherwise(_A), f"a wins unless {quoted(column)} marks a tie"
    return _A, "a wins"


def _from_winner(table: Table, layout: Layout, winner: str, winner_is: str | None) -> tuple[pl.Expr, str]:
    """Where a cell could be a side or a name, the rest of the column must tell which."""
    won = cell(winner)
    by_name = pl.when(won == cell(layout.a)).then(_A).when(won == cell(layout.b)).then(_B)
    named, unnamed = set[str](), set[str]()
    for frame in table.frames():
        cells, is_name = frame.select(won, is_name=by_name.is_not_null())
        named.update(cells.filter(is_name).unique())
        unnamed.update(cells.filter(~is_name).unique().drop_nulls())
    sides = _meanings(named | unnamed, layout)
    by_side = _looked_up(won, sides)

    if winner_is is None and named <= sides.keys():
        if any(sides.get(text) in _SIDES for text in unnamed) or not named:
            winner_is = "side"
        else:
            # Both readings fit. `A` is spelled as the entity is and not as the side is, but `a` is both.
            spelled_as_side = [text for text in named if text == text.lower() or text in (layout.a, layout.b)]
            for frame in table.frames():
                table.refuse(frame, won.is_in(spelled_as_side) & (by_name != by_side), winner, _ASK)
    if winner_is == "side":
        return by_side, "1 means that a won" if "1" in sides else "the winner is a side"

    words = {text: sides[text] for text in unnamed if text in sides}
    if winner_is == "name" or any(text.isdigit() for text in named):
        words = {text: meaning for text, meaning in words.items() if meaning in _NO_WINNER}
    if winner_is is None and words and (names := _names_among(list(words), table, layout)):
        for frame in table.frames():
            table.refuse(frame, by_name.is_null() & won.is_in(names), winner, _ASK)
    return pl.coalesce(by_name, _looked_up(won, words)), "the winner is a name"


def _meanings(texts: set[str], layout: Layout) -> dict[str, str]:
    """The outcome of each text that is a side or a word for no winner."""
    keys = {text: text if text.lstrip("-+")[:1].isdigit() else plain(text) for text in texts}
    present = set(keys.values())
    words = {word: outcome for outcome, group in (_NO_WINNER | _SIDES).items() for word in group.split()}
    counts_from_one = "2" in present and "0" not in present
    if counts_from_one:
        words |= {"2": "b", "x": "tie"}
    # The header has the last word, so `--a right --b left` turns `left` round too.
    for column, side, outcome in zip((layout.a, layout.b), sides_of(layout.a, layout.b), "ab", strict=True):
        for word in (plain(column), side):
            if word and (counts_from_one or not word.isdigit()):
                words[word] = outcome
    if (
        "home" in sides_of(layout.a, layout.b)
        and "b" not in present
        and (present & {"h", "d"} or "A" in texts)
    ):
        words |= {"h": words["home"], "a": words["away"], "d": "tie"}
    return {text: words[key] for text, key in keys.items() if key in words}


def _looked_up(text: pl.Expr, meanings: dict[str, str]) -> pl.Expr:
    if not meanings:
        return pl.lit(None, _OUTCOME)
    return text.replace_strict(meanings, default=None, return_dtype=_OUTCOME)


def _names_among(words: list[str], table: Table, layout: Layout) -> list[str]:
    names = set[str]()
    for frame in table.frames():
        for column in frame.select(cell(layout.a), cell(layout.b)):
            names.update(column.filter(column.is_in(words)).unique())
    return list(names)
