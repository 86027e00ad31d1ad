"""What changed between two rankings of one board."""

import msgspec

from streamrank.messages.outputs import Ranking


class Change(msgspec.Struct):
    """A null rank or rating means that the entity was not on the board then."""

    entity: str
    rank_before: int | None
    rank_after: int | None
    rating_before: float | None
    rating_after: float | None
    rating_change: float | None
    new_comparisons: int | None


def changes(before: Ranking, after: Ranking) -> list[Change]:
    """In the later order, then the entities that went."""
    old, new = ({entry.entity: entry for entry in ranking.entries} for ranking in (before, after))
    found = []
    for entity in new | old:
        was, now = old.get(entity), new.get(entity)
        found.append(
            Change(
                entity,
                was.rank if was else None,
                now.rank if now else None,
                round(was.rating, 1) if was else None,
                round(now.rating, 1) if now else None,
                round(now.rating - was.rating, 1) if was and now else None,
                now.comparisons - (was.comparisons if was else 0) if now else None,
            )
        )
    return found
