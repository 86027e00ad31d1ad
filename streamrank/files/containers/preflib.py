"""Ballots in PrefLib's order files: soc, soi, toc and toi."""

import re

import orjson

from streamrank.files.names import tidy
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, quoted
from streamrank.files.table import Table
from streamrank.files.text import Text

_ALTERNATIVE = re.compile(r"#\s*ALTERNATIVE NAME (\d{1,9})\s*:(.*)", re.IGNORECASE)
_DATA_TYPE = re.compile(r"#\s*DATA TYPE\s*:\s*(?![st]o[ci]\b)(\w+)", re.IGNORECASE)
_TIER = r"\d{1,9}|\{(?:\d{1,9}(?:,\d{1,9})*+)?\}"
_BALLOT = re.compile(rf"(\d{{1,18}})[:,]((?:{_TIER})(?:,(?:{_TIER}))*+)?")


def preflib_table(text: Text, options: ReadOptions) -> Table:
    """A row for each distinct ballot, in the format since 2022 or the one before."""
    table = Table("PrefLib", "line")
    table.presets = {"order": "order", "count": "count"}
    names: dict[int, str] = {}
    taken: set[str] = set()
    ballots: dict[int, tuple[str, str]] = {}
    # The old format has the number of alternatives, a line for each, and a line of totals.
    old_header = 0
    for number, spaced in text.lines():
        line = tidy(spaced)
        if number == 1 and line.isdigit():
            old_header = int(line) + 2
        named = re.match(r"(\d{1,9}),(.*)", line) if number < old_header else _ALTERNATIVE.match(line)
        if named:
            name = named[2].strip() or named[1]
            # Two alternatives may share a name, such as "Write-in".
            names[int(named[1])] = f"{name} ({named[1]})" if name in taken else name
            taken.add(name)
        elif other := _DATA_TYPE.match(line):
            raise BadFile(
                f"of PrefLib's files only orders (soc, soi, toc, toi) are read, not {quoted(other[1])}"
            )
        elif line and number > old_header and not line.startswith("#"):
            ballot = _BALLOT.fullmatch(re.sub(r"\s*([:,{}])\s*", r"\1", line))
            tiers = (
                [re.findall(r"\d+", tier) for tier in re.findall(_TIER, ballot[2] or "")] if ballot else []
            )
            if ballot and all(int(each) in names for tier in tiers for each in tier):
                order = [[names[int(each)] for each in tier] for tier in tiers]
                ballots[number] = ballot[1], orjson.dumps(order).decode()
            else:
                cause = (
                    f"{quoted(line)} is not a count and an order of the alternatives that the header names"
                )
                table.refuse_row(number, cause, options.skip_bad_rows)
    table.add_columns(["count", "order"], zip(*ballots.values(), strict=True), list(ballots))
    return table
