"""Which answers a budget pays for. Each pool that the settings name has its own, and the rest share one."""

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, places_in
from streamrank.messages.settings import Settings


def budgets_of(settings: Settings, pools: list[str]) -> Floats:
    """The board's, then that of each of those pools. Infinite where there is none."""
    own = [pool.budget if (pool := settings.pools.get(name)) else None for name in pools]
    given = [settings.budget if budget is None else budget for budget in (None, *own)]
    return np.array([np.inf if budget is None else budget for budget in given], float)


class Spending:
    """The first answers of each pool are rated, up to its budget. Lowering a budget takes none back."""

    def __init__(self, history: list[tuple[int, Settings]], pools: list[str]) -> None:
        """`history` has each row from which other budgets held. No later answer meets another change."""
        self._changes = np.array([row for row, _ in history[1:]], np.int64)
        self._budgets = np.array([budgets_of(settings, pools) for _, settings in history])
        self._answers = np.zeros(len(pools) + 1)
        self._paid: Floats | None = None

    @property
    def unspent(self) -> Floats:
        unspent: Floats = (self._budgets[-1] - self._answers).clip(0)
        return unspent

    def admit(self, rows: Ints, pool: Ints) -> Mask:
        """Takes answers in order. The first call must have all of those before the last change."""
        pools = len(self._answers)
        if self._paid is None:
            period = self._changes.searchsorted(rows) * pools + pool
            so_far = np.bincount(period, minlength=self._budgets.size).reshape(-1, pools).cumsum(0)
            self._paid = np.maximum(np.minimum(so_far, self._budgets).max(0), self._budgets[-1])
        admitted: Mask = self._answers[pool] + places_in(pool, pools) < self._paid[pool]
        self._answers += np.bincount(pool, minlength=pools)
        return admitted
