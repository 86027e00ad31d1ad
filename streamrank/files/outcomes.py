"""Who won each row of a table: from a side, a name, 1 and 0, or two scores."""

import polars as pl

from streamrank.files.layout import Layout, plain
from streamrank.files.records import BadFile, quoted
from streamrank.files.table import Table, cell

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


def number(column: str) -> pl.Expr:
    """Null unless the cell is a finite number. A decimal comma is read where it cannot mark thousands."""
    text = cell(column).str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$|^(-?0),(\d+)$", "${1}${3}.${2}${4}")
    value = text.cast(pl.Float64, strict=False)
    return pl.when(value.is_finite()).then(value)


def from_scores(table: Table, score_a: str, score_b: str) -> pl.Expr:
    """The outcome, which is null for a match that has no score yet."""
    unplayed = pl.all_horizontal(cell(s).is_null() | cell(s).is_in(_NOT_PLAYED) for s in (score_a, score_b))
    for frame in table.frames():
        for score in (score_a, score_b):
            table.refuse(frame, number(score).is_null() & ~unplayed, score, "where a score is needed")
    lead = number(score_a) - number(score_b)
    return (
        pl.when(lead > 0)
        .then(pl.lit("a"))
        .when(lead < 0)
        .then(pl.lit("b"))
        .when(lead == 0)
        .then(pl.lit("tie"))
    )


def from_winner(table: Table, layout: Layout, winner: str, winner_is: str | None) -> tuple[pl.Expr, str]:
    """The outcome, and a few words on how the column was read. One reading must fit the whole column."""
    if winner_is not in (None, "name", "side"):
        raise BadFile(f"--winner-is takes name or side, not {quoted(winner_is or '')}")
    won = cell(winner)
    by_name = pl.when(won == cell(layout.a)).then(pl.lit("a")).when(won == cell(layout.b)).then(pl.lit("b"))
    named, unnamed = set[str](), set[str]()
    for frame in table.frames():
        for text, is_name in frame.select(won, by_name.is_not_null()).drop_nulls().unique().iter_rows():
            (named if is_name else unnamed).add(text)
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
        outcome = by_side
        reading = "1 means that a won" if "1" in sides else "sides"
    else:
        words = {text: sides[text] for text in unnamed if text in sides}
        if winner_is == "name" or any(text.isdigit() for text in named):
            words = {text: meaning for text, meaning in words.items() if meaning in _NO_WINNER}
        if winner_is is None and words:
            _refuse_words_that_are_names(table, layout, winner, by_name, list(words))
        outcome, reading = pl.coalesce(by_name, _looked_up(won, words)), "names"
    for frame in table.frames():
        cause = (
            "where the winner is needed: one of the row's two names, a side (a, b, left, right, 1, 0) or tie"
        )
        table.refuse(frame, outcome.is_null(), winner, cause)
    return outcome, reading


def _meanings(texts: set[str], layout: Layout) -> dict[str, str]:
    """The outcome of each text that is a side or a word for no winner."""
    words = {word: outcome for outcome, group in (_NO_WINNER | _SIDES).items() for word in group.split()}
    if "2" in texts and "0" not in texts:
        words |= {"2": "b", "x": "tie"}
    if "home" in plain(layout.a + layout.b):
        words |= {"h": "a", "a": "b", "d": "tie"} if {"H", "h", "D", "d"} & texts else {}
    # `--a right --b left` turns the side words round with the columns.
    if any(plain(layout.b).startswith(w) or plain(layout.b).endswith(w) for w in ("left", "home", "modela")):
        turned = {"a": "b", "b": "a"}
        words |= {w: turned.get(o, o) for w, o in words.items() if w.isalpha() and w not in ("true", "false")}
    words |= {plain(layout.a): "a", plain(layout.b): "b"}
    meanings = {text: words.get(text if text[0] in "-0123456789" else plain(text)) for text in texts}
    return {text: meaning for text, meaning in meanings.items() if meaning}


def _looked_up(text: pl.Expr, meanings: dict[str, str]) -> pl.Expr:
    if not meanings:
        return pl.lit(None, pl.String)
    return text.replace_strict(meanings, default=None, return_dtype=pl.String)


def _refuse_words_that_are_names(
    table: Table, layout: Layout, winner: str, by_name: pl.Expr, words: list[str]
) -> None:
    names = set[str]()
    for frame in table.frames():
        for side in (layout.a, layout.b):
            names.update(frame.select(cell(side).filter(cell(side).is_in(words)).unique()).to_series())
    for frame in table.frames() if names else ():
        table.refuse(frame, by_name.is_null() & cell(winner).is_in(list(names)), winner, _ASK)
