"""A source into a fold."""

from collections.abc import Callable

from streamrank.engine.fold import Fold
from streamrank.files.records import BadFile, Source
from streamrank.messages import codec


def fold_source(
    fold: Fold, name: str, source: Source, progress: Callable[[int], None] = lambda _: None
) -> int:
    """Says how many events repeated an earlier one. Raises at the first bad event."""
    if fold.query.settings.get("half_life_days") and not source.has_times:
        raise BadFile(f"{name}: half_life_days needs the time of each vote: name its column with --time")
    repeats, start = 0, fold.position
    for batch in source.batches():
        before = fold.position
        result = fold.apply(batch) if isinstance(batch, list) else fold.apply_batch(batch)
        repeats += result.repeats
        for reject in result.rejects:
            if not (source.is_export and _is_valid(batch, reject.offset - before)):
                raise BadFile(f"{name}: {source.where(reject.offset - start)}: {reject.reason}")
            repeats += 1
        progress(fold.position - before)
    return repeats


def _is_valid(batch: object, index: int) -> bool:
    return isinstance(batch, list) and not codec.decode_all([batch[index]])[1]
