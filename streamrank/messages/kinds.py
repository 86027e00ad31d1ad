"""The kinds of event, as numbers. The digest uses these numbers, so they never change."""

from collections.abc import Set
from functools import cache
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

A_WON: Final = 0
B_WON: Final = 1
TIE: Final = 2
SKIP: Final = 3
CHOICE: Final = 4
ORDERING: Final = 5
IMPRESSION: Final = 6
CLICK: Final = 7
ENTITY: Final = 8
SETTINGS: Final = 9
RETRACTION: Final = 10
# A comparison whose outcome is a share other than 0, 1/2 or 1.
SHARE: Final = 11
TASK: Final = 12
RESPONSE: Final = 13
CONVERSION: Final = 14
EXPIRY: Final = 15

OF_OUTCOME: Final[dict[str | float, int]] = {"a": A_WON, "b": B_WON, "tie": TIE, "skip": SKIP}
OF_OUTCOME.update({1.0: A_WON, 0.0: B_WON, 0.5: TIE})

RESULTS: Final = frozenset({A_WON, B_WON, TIE, SHARE})
COMPARISONS: Final = RESULTS | {SKIP}
PICKS: Final = frozenset({CHOICE, IMPRESSION})
LISTS: Final = PICKS | {ORDERING}
VOTES: Final = COMPARISONS | LISTS
# These join an impression, and take its judge, time and tags.
ACTIONS: Final = frozenset({CLICK, CONVERSION})
# These decide which of a board's other events count, and how.
CONTROLS: Final = frozenset({SETTINGS, RETRACTION, EXPIRY})
# These say something in words, which is kept as JSON.
DESCRIPTIONS: Final = frozenset({ENTITY, TASK, RESPONSE})


def among(kinds: NDArray[Any], wanted: frozenset[int]) -> NDArray[np.bool_]:
    return _table(wanted).take(kinds)


@cache
def _table(wanted: Set[int]) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), list(wanted))
