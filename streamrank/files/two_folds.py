"""Folds a large source in two processes, which take stretches of it in turn."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from multiprocessing.connection import Connection
from typing import NamedTuple

from streamrank.engine.fold import Fold
from streamrank.files.records import batched
from streamrank.store.joining import join
from streamrank.store.ledger import Ledger
from streamrank.store.snapshot import Snapshots

_CHUNKS_A_STRETCH = 4
# With more in a stretch, joining them costs what folding would.
_MOST_BOARDS = 1_500


class _Stretch(NamedTuple):
    """Records that were folded as if nothing came before."""

    delta: bytes
    repeats: int
    end: int
    # The fold's clock after the first record, and after the last.
    first_time: int
    latest_time: int


def fold_in_turns(fold: Fold, chunks: Iterable[list[bytes]], apply: Callable[[list[bytes]], int]) -> int:
    """Does to the fold what `apply` on each chunk would, and sums the repeats that it reports.

    A stretch that cannot be joined, or that the helper fails to fold, goes through `apply` after all.
    """
    repeats, end = 0, fold.position
    lent: list[list[bytes]] = []
    with _helper() as helper:
        for turn in chain(batched(chunks, 2 * _CHUNKS_A_STRETCH), [[]]):
            own, others, stretch = turn[:_CHUNKS_A_STRETCH], turn[_CHUNKS_A_STRETCH:], None
            start, end = end + sum(map(len, own)), end + sum(map(len, turn))
            try:
                stretch = helper.recv() if lent else None
                if others:
                    helper.send((start, fold.latest_time, list(map(b"\n".join, others))))
            except (EOFError, OSError):
                helper.close()
            if stretch and _joins(fold, stretch):
                repeats, lent = repeats + stretch.repeats, []
            repeats += sum(map(apply, lent + own))
            lent = others
    return repeats


def _joins(fold: Fold, stretch: _Stretch) -> bool:
    later = Ledger()
    Snapshots(later).load(stretch.delta)
    # An event without a time takes the latest so far, which the helper may not have known.
    if stretch.first_time < fold.latest_time or not join(fold.ledger, later):
        return False
    fold.position, fold.latest_time = stretch.end, stretch.latest_time
    return True


@contextmanager
def _helper() -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_help, args=(theirs, ours))
    with ours:
        # One that cannot start is treated as one that gave up.
        with theirs, suppress(OSError):
            process.start()
        try:
            yield ours
        finally:
            if process.is_alive():
                process.kill()
                process.join()


def _help(parent: Connection, parents_end: Connection) -> None:
    # Giving up is always safe. The parent then meets any fault, or Ctrl-C, for itself.
    with suppress(BaseException):
        parents_end.close()
        while stretch := _folded(*parent.recv()):
            parent.send(stretch)


def _folded(position: int, latest_time: int, blocks: list[bytes]) -> _Stretch | None:
    fold = Fold()
    fold.position, fold.latest_time = position, latest_time
    snapshots = Snapshots(fold.ledger)
    first, _, blocks[0] = blocks[0].partition(b"\n")
    results = [fold.apply([first])]
    first_time = fold.latest_time
    results += [fold.apply(block.split(b"\n")) for block in blocks if block]
    if any(result.rejects for result in results) or len(fold.ledger.tracks) > _MOST_BOARDS:
        return None
    delta, repeats = snapshots.delta(list(fold.ledger.tracks)), sum(result.repeats for result in results)
    return _Stretch(delta, repeats, fold.position, first_time, fold.latest_time)
