"""A source into a fold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source
from streamrank.messages import codec

if TYPE_CHECKING:
    from streamrank.engine.fold import Fold


def with_controls(options: ReadOptions, control: Sequence[str] | None) -> ReadOptions:
    """A table must give the features that are to be held equal."""
    return replace(options, features=",".join(control)) if control and options.features is None else options


def fold_source(
    fold: "Fold",
    name: str,
    source: Source,
    progress: Callable[[int], None] = lambda _: None,
    append_time: int | None = None,
) -> int:
    """Says how many events repeated an earlier one. Raises at the first bad event."""
    settings = {**fold.query.defaults, **fold.query.settings}
    if settings.get("half_life_days") and not source.has_times and append_time is None:
        raise BadFile(f"{name}: half_life_days needs the time of each vote: name its column with --time")
    if settings.get("model") == "elo" and source.has_counts_as_weights:
        raise BadFile(
            f"{name}: Elo takes votes one at a time, and these counts are too large for that, or not whole. "
            "Use bradley-terry, for which a count and that many votes are the same"
        )
    repeats, start = 0, fold.position
    for batch in source.batches():
        before = fold.position
        if isinstance(batch, list):
            result = fold.apply(batch)
        else:
            batch.append_times = () if append_time is None else [append_time] * len(batch.kinds)
            result = fold.apply_batch(batch)
        repeats += result.repeats
        for reject in result.rejects:
            if not (source.is_export and _is_valid(batch, reject.offset - before)):
                raise BadFile(f"{name}: {source.where(reject.offset - start)}: {reject.reason}")
            repeats += 1
        progress(fold.position - before)
    return repeats


def _is_valid(batch: object, index: int) -> bool:
    return isinstance(batch, list) and not codec.decode_all([batch[index]])[1]
