"""Layouts that hold ranked lists: races, ballots, and several answers to one question."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations

import msgspec
import polars as pl

from streamrank.files.columns import Columns
from streamrank.files.layouts.base import Layout
from streamrank.files.layouts.rows import Rows, as_numbers, mapped
from streamrank.files.layouts.two_sides import SAYS_WHO_WON
from streamrank.files.names import check_case, folded, plain, tidy
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, quoted
from streamrank.messages import limits
from streamrank.messages.codec import UNREADABLE

_PLACES = ["position", "place", "pos", "finish", "finishposition", "placing", "placement", "rank", "ranking"]
_NOUNS = [
    *("driver", "athlete", "runner", "rider", "horse", "competitor", "contestant", "player", "candidate"),
    *("model", "system", "entity", "item", "option", "alternative", "team", ""),
]
_ENTITIES = [noun + end for noun in _NOUNS for end in ("name", "", "id") if noun or end == "name"]
_OCCASIONS = "race question prompt task query ballot game match contest event heat round stage group"
_GROUPS = [noun + end for noun in _OCCASIONS.split() for end in ("", "id", "name", "no", "number")]
# These divide groups, but make none: a season's table of standings is no vote.
_WIDER = ["season", "year", "date"]
_UNPLACED = (
    r"(?i)^(dn[fsqc]|ds?q|disqualified|nc|ret|retired|w/?d|withdrawn|cut|mc|otl|pu|ur|bd|su|ro|rr|[rdewfn])$"
)
# Beside such a column, a position is where a search result was shown.
_SAYS_CLICKED = re.compile("click|^(is|was)?(chosen|selected)$|^actionname$")
_SAYS_PLACE = re.compile(r"(?<![a-z])(pos|place)|position|rank|finish")
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_read_order = msgspec.json.Decoder(list[str | int | list[str | int]]).decode


def _places(rows: Rows, column: str) -> pl.Series:
    """Null for whoever did not finish. `2nd`, `2.`, `T2` and `=2` are all 2."""
    texts = rows.text(column)
    places = as_numbers(texts.str.replace(r"(?i)^(?:t-?|=)?(\d+)(?:st|nd|rd|th|\.|=)?$", "$1"))
    unplaced = rows.is_missing(column) | texts.str.contains(_UNPLACED)
    rows.refuse(places.is_null() & ~unplaced, column, "where a place is needed")
    # Rankings of translations mark a system that was not ranked with -1.
    return places.set(places < 0, None)


def _refuse_zeros(rows: Rows, places: pl.Series, firsts: pl.Series, column: str) -> None:
    """Places may count from 0, but then every ordering does. `firsts` has the lowest place of each."""
    if (firsts == 1).any():
        cause = "which could be first or unplaced, since other orderings start at 1"
        rows.refuse(places == 0, column, cause)


def _orderings(rows: Rows, mentions: pl.DataFrame, column: str, hint: str = "") -> pl.DataFrame:
    """From the `row`, `group`, `entity` and `place` of each mention. Messages point at `column`."""

    def rows_where(wrong: pl.Expr) -> pl.Series:
        nonlocal mentions
        mentions = mentions.filter(rows.kept.gather(mentions["row"]))
        return rows.index.is_in(mentions.filter(wrong)["row"].implode())

    is_long = pl.col("entity").cast(pl.String).str.len_chars() > limits.NAME_LENGTH
    rows.refuse(rows_where(is_long), column, f"but a name has at most {limits.NAME_LENGTH:,} characters")
    is_repeat = ~pl.struct("group", "entity").is_first_distinct()
    rows.refuse(rows_where(is_repeat), column, f"and an entity is in this ordering twice{hint}")
    size = pl.len().over("group")
    cause = f"but an ordering has at most {limits.LIST_LENGTH:,} entities"
    rows.refuse(rows_where(size > limits.LIST_LENGTH), column, cause)
    rows.leave_out(~rows_where(size > 1), "rows that rank an entity against no other")
    ranked = mentions.filter(rows.kept.gather(mentions["row"])).sort("place", maintain_order=True)
    votes = ranked.group_by("group").agg(
        pl.max("row"), first_row=pl.min("row"), entities="entity", tiers=pl.col("place").rank("dense") - 1
    )
    return votes.drop("group").sort("row")


def _by_row(rows: Rows, names: list[pl.Series], places: list[pl.Series], column: str) -> pl.DataFrame:
    mentions = pl.concat(
        pl.DataFrame({"row": rows.index, "group": rows.index, "entity": entity, "place": place})
        for entity, place in zip(names, places, strict=True)
    )
    return _orderings(rows, mentions.drop_nulls(), column)


def _holds_clicks(columns: Columns) -> bool:
    return any(map(_SAYS_CLICKED.search, columns.by_key))


@lru_cache(1)
def _numbered(columns: Columns) -> dict[str, dict[str, str]]:
    """Families such as `rank_1` and `rank_2`, or `model_a` and `model_b`: by stem, each mark's column."""
    families: dict[str, dict[str, str]] = {}
    for name in columns.names:
        spelled = re.sub("|".join(_ORDINALS), lambda word: str(_ORDINALS.index(word[0]) + 1), name.lower())
        if found := re.fullmatch(r"(\D*)(\d{1,4})(?:st|nd|rd|th)?(\D*)|(.*[\W_])([a-z])()", spelled):
            before, mark, after = (group for group in found.groups() if group is not None)
            families.setdefault(plain(before + after), {})[mark] = name
    return families


class Grouped(Layout):
    about = "one row for each competitor of a race or question, with its place"
    flags = ("group", "entity", "place", "points")

    def __init__(self, columns: Columns, options: ReadOptions) -> None:
        self._groups: list[str] = []
        super().__init__(columns, options)

    def fits(self) -> bool:
        if "points" in self.roles:
            if "place" in self.roles:
                return False
        elif (not self.options.place and _holds_clicks(self.columns)) or not self.take("place", _PLACES):
            return False
        if not self.take("entity", _ENTITIES):
            return False
        self.find_the_rest()
        if self.options.group is None:
            self._groups = [name for key in _GROUPS for name in self.free(key)]
            if self._groups or "judge" in self.roles:
                self._groups += [name for key in _WIDER for name in self.columns.by_key.get(key, ())]
        self._groups += [self.roles[role] for role in ("judge", "board_column") if role in self.roles]
        return bool(self._groups)

    def read(self, rows: Rows) -> pl.DataFrame:
        column = self.roles["entity"]
        if points := self.roles.get("points"):
            place = -rows.numbers(points, "a number", -limits.FEATURE, limits.FEATURE)
        else:
            place = _places(rows, self.roles["place"])
        self.reading = f"one ordering for each {' and '.join(map(repr, dict.fromkeys(self._groups)))}"
        rows.leave_out(place.is_null(), "rows without a place")
        [entity] = rows.entities(rows.text(column))
        rows.check_names(entity, column)
        key = folded if rows.options.names == "fold" else tidy
        keys = pl.DataFrame(
            {str(n): mapped(rows.text(name), key, pl.String) for n, name in enumerate(self._groups)}
        )
        is_loose = keys.select(pl.all_horizontal(pl.all().is_null())).to_series()
        rows.refuse(is_loose, self._groups[0], "where the race or question is needed")
        for name, texts in zip(self._groups, keys, strict=True):
            if not rows.options.names and name != self.roles.get("judge"):
                check_case((name, text) for text in texts.unique(maintain_order=True).drop_nulls())
        self._group = keys.with_columns(row=rows.index).select(pl.min("row").over(keys.columns)).to_series()
        mentions = pl.DataFrame({"row": rows.index, "group": self._group, "entity": entity, "place": place})
        if not points:
            firsts = mentions.group_by("group").agg(pl.min("place"))["place"]
            _refuse_zeros(rows, place, firsts, self.roles["place"])
        return _orderings(rows, mentions, column, ": --group can name several columns, with commas between")

    def tags(self, rows: Rows) -> list[str]:
        """Only what holds for a whole ordering."""
        texts = ((name, rows.text(name)) for name in super().tags(rows))
        return [name for name, text in texts if text.eq_missing(text.gather(self._group)).all()]

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        cells = {name: columns.cells(name) for name in columns.names[:20]}
        full = [name for name in cells if len(cells[name]) == len(columns.rows)]
        numeric = list(filter(columns.holds_numbers, cells))
        results = [("place", name) for name in numeric if _SAYS_PLACE.search(name.lower())]
        results += [("points", name) for name in numeric if re.search("score|points|rating", plain(name))]
        for role, result in [] if _holds_clicks(columns) else results[:2]:
            for group, entity in permutations(sorted(full, key=numeric.__contains__), 2):
                pairs = set(zip(cells[group], cells[entity], strict=True))
                repeat = all(len(set(cells[name])) < len(pairs) for name in (group, entity))
                # The rows of one group tend to stand together.
                runs = 1 + sum(map(str.__ne__, cells[group], cells[group][1:]))
                is_key = len(pairs) == len(columns.rows) and runs == len(set(cells[group]))
                if result not in (group, entity) and repeat and is_key:
                    yield {"group": group, "entity": entity, role: result}

    def _name(self, role: str, name: str) -> None:
        if role == "group":
            several = [name] if name in self.columns.names else name.split(",")
            self._groups = [self.columns.named(role, each) for each in several]
        else:
            super()._name(role, name)


class NamesAndPlaces(Layout):
    about = "several names in a row, each with its place"
    flags = ()

    def fits(self) -> bool:
        families = _numbered(self.columns)
        for stem, places in families.items():
            if len(places) > 1 and stem.endswith(tuple(_PLACES)):
                others = {
                    key: names
                    for key, names in families.items()
                    if key != stem and names.keys() == places.keys()
                }
                known = [others[key] for key in (*_ENTITIES, "") if key in others] or list(others.values())
                # Two players' places in a world ranking are not a result.
                cells = {cell for name in places.values() for cell in self.columns.cells(name)}
                has_winner = any(SAYS_WHO_WON.search(key) for key in self.columns.by_key)
                if known and (len(places) > 2 or (cells <= set(map(str, range(-1, 6))) and not has_winner)):
                    self._marks = list(places)
                    self.roles |= {f"name_{mark}": name for mark, name in known[0].items()}
                    self.roles |= {f"place_{mark}": name for mark, name in places.items()}
                    self.find_count()
                    return True
        return False

    def read(self, rows: Rows) -> pl.DataFrame:
        self.reading = "one ordering a row"
        columns = [self.roles[f"name_{mark}"] for mark in self._marks]
        places = [_places(rows, self.roles[f"place_{mark}"]) for mark in self._marks]
        names = rows.entities(*map(rows.text, columns))
        firsts = pl.select(pl.min_horizontal(places)).to_series()
        for mark, column, name, place in zip(self._marks, columns, names, places, strict=True):
            _refuse_zeros(rows, place.set(name.is_null(), None), firsts, self.roles[f"place_{mark}"])
            rows.table.left_out["names without a place"] += int((name.is_not_null() & place.is_null()).sum())
            rows.refuse(name.is_null() & (place > 0), column, "where a name is needed")
        return _by_row(rows, names, places, columns[0])


class Ballot(Layout):
    about = "names in order, in columns such as first, second and third"
    flags = ()

    def fits(self) -> bool:
        for stem, family in _numbered(self.columns).items():
            is_ordinal = not stem and not any(plain(name).isdigit() for name in family.values())
            says_order = is_ordinal or stem in (*_PLACES, "choice", "preference", "pref")
            places = sorted(int(mark) for mark in family if mark.isdigit())
            if says_order and len(places) == len(family) > 2 and {1, 2} <= set(places):
                self._could_be_places = stem in _PLACES
                self._ranked = [family[mark] for mark in sorted(family, key=int)]
                self.roles |= {f"place_{place}": name for place, name in enumerate(self._ranked, 1)}
                self.find_count()
                return True
        return False

    def read(self, rows: Rows) -> pl.DataFrame:
        self.reading = "one ordering a row"
        cells = {cell for name in self._ranked for cell in self.columns.cells(name)}
        if self._could_be_places and cells == {str(place + 1) for place in range(len(self._ranked))}:
            raise BadFile(
                f"{quoted(self._ranked[0])} could hold the entity that came first, or the place of entity 1. "
                "If it holds entities, call the columns choice_1, choice_2 and so on"
            )
        names = rows.entities(*(rows.text(name).set(rows.is_missing(name), None) for name in self._ranked))
        places = [pl.repeat(place, rows.table.rows, eager=True) for place in range(len(names))]
        return _by_row(rows, names, places, self._ranked[0])


class OrderInOneCell(Layout):
    about = "an order in one cell, such as fig>nut=yam"
    flags = ("order",)

    def fits(self) -> bool:
        if not self.take("order", ["order", "ordering", "ranking", "ballot"]):
            return False
        self.find_count()
        cells = self.columns.cells(self.roles["order"])
        return bool(self.options.order) or any(">" in cell or cell.startswith("[") for cell in cells)

    def read(self, rows: Rows) -> pl.DataFrame:
        self.reading, column = "best first", self.roles["order"]
        mentions = [
            (row, row, str(name), place)
            for row, text in enumerate(rows.text(column).to_list())
            for place, tier in enumerate(_tiers(text or ""))
            for name in (tier if isinstance(tier, list) else [tier])
        ]
        schema = {"row": pl.UInt32, "group": pl.UInt32, "entity": pl.String, "place": pl.Int64}
        frame = pl.DataFrame(mentions, schema, orient="row")
        return _orderings(
            rows, frame.with_columns(entity=rows.entities(frame["entity"])[0]).drop_nulls(), column
        )


def _tiers(text: str) -> list[str | int | list[str | int]]:
    try:
        return _read_order(text)
    except UNREADABLE:
        return [list(tier.split("=")) for tier in text.split(">")]
