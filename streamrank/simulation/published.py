"""The studies behind the tables in docs/strategies.md."""

from collections.abc import Callable
from functools import partial

from streamrank.simulation import instances
from streamrank.simulation.study import Study, doubling_to

# No constant of any strategy was chosen on seeds this high.
_FIRST_SEED = 1000
_UNTIL_SETTLED = [10**9]


def _order() -> list[Study]:
    contenders = {
        "adaptive": {"strategy": "adaptive"},
        "random": {"strategy": "random"},
        "similar": {"strategy": "similar"},
        "ucb1 with elo": {"strategy": "ucb1", "model": "elo"},
    }
    return [
        Study("normal 100", partial(instances.normal, 100), contenders, doubling_to(16_000), _seeds(16), 25)
    ]


def _top() -> list[Study]:
    contenders = {name: {"strategy": name, "top_k": 10} for name in ("adaptive", "random")}
    world = partial(instances.normal, 100)
    return [Study("normal 100, top 10", world, contenders, doubling_to(16_000), _seeds(16), 25)]


def _lists() -> list[Study]:
    contenders = {name: {"strategy": name, "list_size": 5} for name in ("adaptive", "random")}
    world = partial(instances.normal, 100)
    return [Study("normal 100, lists of 5", world, contenders, doubling_to(4_000), _seeds(8), 25)]


def _intervals() -> list[Study]:
    return [
        Study(
            f"normal {count}, spread {spread}",
            partial(instances.normal, count, spread=spread),
            {"adaptive": {}},
            [10 * count, 40 * count],
            _seeds(seeds),
            count // 4,
        )
        for count, seeds in ((100, 16), (1000, 2))
        for spread in (0.5, 1, 2, 4)
    ]


def _proof() -> list[Study]:

    return [
        Study(
            f"{name} {count}",
            partial(instances.BY_NAME[name][0], count),
            {strategy: {"strategy": strategy, "confidence": 0.99}},
            _UNTIL_SETTLED,
            _seeds(seeds),
            100,
        )
        for count in (20, 100)
        for name in ("homo", "mnl", "random")
        for strategy, seeds in (("iir", 2), ("certify", 10))
    ]


def _fixed() -> list[Study]:
    flipped, reliable = partial(instances.flipped, 1000), partial(instances.homo, 1000, noise=0)
    merges = {f"merge, lists of {size}": {"strategy": "merge", "list_size": size} for size in (2, 4, 10)}
    return [
        Study("flipped 1000", flipped, {"ailon": {"strategy": "ailon"}}, _UNTIL_SETTLED, _seeds(5), 10_000),
        Study("no noise 1000", reliable, merges, _UNTIL_SETTLED, _seeds(3), 10_000),
    ]


def _seeds(count: int) -> range:
    return range(_FIRST_SEED, _FIRST_SEED + count)


TABLES: dict[str, Callable[[], list[Study]]] = {
    "order": _order,
    "top": _top,
    "lists": _lists,
    "intervals": _intervals,
    "proof": _proof,
    "fixed": _fixed,
}
