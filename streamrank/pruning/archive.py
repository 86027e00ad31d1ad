"""The export that `prune` saves before it deletes."""

import gzip
import os
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import BinaryIO, cast

from xxhash import xxh3_128

from streamrank.engine.replay import Progress
from streamrank.errors import StreamrankError
from streamrank.files.exports.log import ExportedLog
from streamrank.files.exports.writing import export
from streamrank.log.port import Log, Readable, Topic
from streamrank.pruning.plan import Plan


def check_writable(path: Path) -> None:
    """Before anything expires."""
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise StreamrankError(
            f"cannot save an export as {path}: name a file in a folder that can be written to"
        )


async def save(log: Log, path: Path, plans: Mapping[int, Plan], progress: Progress | None) -> Path:
    """Everything before the expiry. It never overwrites, for an earlier export may be the only copy."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        with partial.open("wb") as file:
            is_gzip = path.suffix.lower() == ".gz"
            with gzip.open(file, "wb", compresslevel=3) if is_gzip else nullcontext(file) as out:
                ends = {partition: plan.pruning.until - 1 for partition, plan in plans.items()}
                await export(log, cast(BinaryIO, out), progress=progress, ends=ends)
            file.flush()
            os.fsync(file.fileno())
        copy = ExportedLog(partial)
        for partition, plan in plans.items():
            if await _fingerprint(copy, partition, plan) != await _fingerprint(log, partition, plan):
                raise StreamrankError(
                    f"the export does not hold what partition {partition} does; nothing was removed"
                )
        saved = partial.rename(_unused(path))
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(saved.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return saved


async def _fingerprint(log: Readable, partition: int, plan: Plan) -> bytes:
    state = xxh3_128()
    async for batch in log.read(Topic.EVENTS, partition, 0, plan.pruning.last_changed + 1):
        plan.fingerprint(state, batch)
    return state.digest()


def _unused(path: Path) -> Path:
    """old.jsonl, or else old-2.jsonl, and so on."""
    stem, dot, suffixes = path.name.partition(".")
    names = (path.with_name(f"{stem}-{number}{dot}{suffixes}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())
