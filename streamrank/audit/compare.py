"""How a ranking or a rating row differs from the replay, in words."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any

import msgspec

from streamrank.engine.standings import Standings
from streamrank.messages.outputs import Entry, Ranking, Rating

TOLERANCE = 0.1
# Other processors may round the last digit of a rating the other way.
_ROUNDING = 1e-5
_TOLERANCES = dict.fromkeys(("rating", "low", "high", "side_bias", "position_effects"), TOLERANCE) | {
    "doubt": 1e-3,
    # A share of each, since features come in any unit.
    "controls": 1e-3,
}
_EVIDENCE = ("board", "partition", "offset", "as_of", "events", "digest", "seal")
_COMPARED_APART = ("entries", "settings", "proven", "cycle", "algorithm", "release")
# For the rankings that do not name their release. Algorithm 1 was never in one.
RELEASE_OF_ALGORITHM = {"1": "a development version before 0.1.0", "2": "0.1.0"}


def evidence_differences(claimed: Ranking, replayed: Ranking) -> Iterator[str]:
    """In what the ranking rests on, which is the same under every algorithm."""
    # Release 0.1.0 had no seal.
    unsealed = ("seal",) if claimed.algorithm in RELEASE_OF_ALGORITHM and not claimed.seal else ()
    others = [name for name in Ranking.__struct_fields__ if name not in _EVIDENCE]
    yield from _fields(claimed, replayed, ignoring=(*others, *unsealed))
    yield from (f"setting {text}" for text in _fields(claimed.settings, replayed.settings))


def ranking_differences(claimed: Ranking, replayed: Standings) -> Iterator[str]:
    """In what the algorithm made of the evidence."""
    published = msgspec.json.decode(replayed.published(), type=Ranking)
    yield from _fields(claimed, published, ignoring=(*_EVIDENCE, *_COMPARED_APART))
    # A saved ranking may go on past the published entries, with rows of the rating table.
    longer = replayed.ranking(max(len(claimed.entries), len(published.entries)))
    if (claimed.proven, claimed.cycle) not in ((each.proven, each.cycle) for each in (published, longer)):
        yield "the proven pairs differ from the replay's"
    if len(claimed.entries) != len(longer.entries):
        yield f"it has {len(claimed.entries):,} entries, and the replay {len(longer.entries):,}"
    if claimed.entries != longer.entries:
        yield from _entries(claimed.entries, replayed.ranking(), len(published.entries))


def movement(claimed: Ranking, replayed: Standings) -> Iterator[str]:
    """How today's numbers differ from those of another algorithm, the largest change first."""
    today = {entry.entity: entry for entry in replayed.ranking().entries}
    pairs = [(entry, today[entry.entity]) for entry in claimed.entries if entry.entity in today]
    for then, now in sorted(pairs, key=lambda pair: -abs(pair[0].rating - pair[1].rating)):
        if then.rank != now.rank or any(_fields(then, now, ("best_rank", "worst_rank"))):
            yield f"{then.entity!r} had {_standing(then)}; today it has {_standing(now)}"
    yield from (
        f"{each.entity!r} is not ranked today" for each in claimed.entries if each.entity not in today
    )
    if claimed.reason != replayed.heading.reason:
        yield f"reason was {_shown(claimed.reason)}; today it is {_shown(replayed.heading.reason)}"


def _standing(entry: Entry) -> str:
    interval = "" if entry.low is None or entry.high is None else f" ({entry.low:.1f} to {entry.high:.1f})"
    return f"rank {entry.rank} and rating {entry.rating:.1f}{interval}"


def row_differences(rows: Sequence[Rating], replayed: Standings) -> Iterator[str]:
    expected = {row.entity: row for row in replayed.ratings()}
    for row in rows:
        if row.entity not in expected:
            yield f"the rating table has {row.entity!r}, and the replay does not"
        else:
            for text in _fields(row, expected[row.entity], ignoring=("offset",)):
                yield f"rating table, {row.entity!r}: {text}"


def _entries(claimed: list[Entry], replayed: Ranking, leading: int) -> Iterator[str]:
    expected = {entry.entity: entry for entry in replayed.entries}
    for rank, (entry, rightful) in enumerate(zip(claimed, replayed.entries, strict=False), 1):
        own = expected.pop(entry.entity, None)
        if own is None:
            yield f"{entry.entity!r} at rank {rank} is not in the replay, or is listed twice"
            continue
        gap = abs(own.rating - rightful.rating)
        is_near_tie = 0 < gap < _ROUNDING if rank <= leading else gap < TOLERANCE
        if entry.rank != rank or not (own is rightful or is_near_tie):
            yield f"{entry.entity!r} has rank {entry.rank} at place {rank}, and rank {own.rank} in the replay"
        # Past the leading entries, ranges of ranks come from rows that may each be a little out of date.
        ignoring = ("rank",) if rank <= leading else ("rank", "best_rank", "worst_rank")
        yield from (f"{entry.entity!r}: {text}" for text in _fields(entry, own, ignoring))


def _fields(claimed: msgspec.Struct, expected: msgspec.Struct, ignoring: Sequence[str] = ()) -> Iterator[str]:
    for name in expected.__struct_fields__:
        found, wanted = getattr(claimed, name), getattr(expected, name)
        if found != wanted and name not in ignoring and not _near(found, wanted, _TOLERANCES.get(name)):
            yield f"{name} is {_shown(found)}, and the replay gives {_shown(wanted)}"


def _near(found: Any, wanted: Any, tolerance: float | None) -> bool:
    if tolerance is None or found is None or wanted is None:
        return False
    if isinstance(found, dict):
        return found.keys() == wanted.keys() and all(
            isclose(found[k], wanted[k], rel_tol=tolerance) for k in found
        )
    if isinstance(found, list):
        return len(found) == len(wanted) and all(
            _near(*pair, tolerance) for pair in zip(found, wanted, strict=True)
        )
    return bool(abs(found - wanted) <= tolerance)


def _shown(value: Any) -> str:
    return msgspec.json.encode(value).decode()[:100]
