"""Samples of a block's pairs. They are drawn by each entity's own random bits, so after a move or a
retirement most of a sample stays the same, and needs no new answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from streamrank.strategies.answers import Pair, pair_of

_ODD = 0x9E3779B97F4A7C15


def by_scale(
    block: Sequence[int], luck: Mapping[int, int], partners: int, least_reach: float
) -> Iterator[Pair]:
    """At each scale, pairs each entity with the next few of its club, one of 2^scale picked at random.

    Its partners are then a uniform sample of those within about `partners` * 2^scale places of it.
    """
    for scale in range((2 * len(block) // partners).bit_length() - 1 or 1):
        if partners << scale + 1 > least_reach:
            clubs = defaultdict(list)
            for entity in block:
                clubs[stirred(luck[entity], scale) >> 64 - scale].append(entity)
            for club in clubs.values():
                yield from _with_next(club, partners)


def uniform(block: Sequence[int], luck: Mapping[int, int], partners: int) -> Iterator[Pair]:
    return _with_next(sorted(block, key=lambda entity: stirred(luck[entity], 64)), partners)


def _with_next(line: list[int], partners: int) -> Iterator[Pair]:
    return (
        pair_of(entity, other)
        for place, entity in enumerate(line)
        for other in line[place + 1 : place + 1 + partners]
    )


def stirred(bits: int, salt: int) -> int:
    return bits * pow(_ODD, salt + 1, 1 << 64) & (1 << 64) - 1
