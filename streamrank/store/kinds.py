"""What a row of the ledger holds. The digest uses these numbers, so they never change."""

from typing import Final

A_WON: Final = 0
B_WON: Final = 1
TIE: Final = 2
SKIP: Final = 3
CHOICE: Final = 4
ORDERING: Final = 5
IMPRESSION: Final = 6
CLICK: Final = 7
# From here on, rows steer the board and are not votes.
ENTITY: Final = 8
SETTINGS: Final = 9
RETRACTION: Final = 10

OF_OUTCOME: Final = {"a": A_WON, "b": B_WON, "tie": TIE, "skip": SKIP}
