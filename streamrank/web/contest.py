"""A folder of images or a list of lines, as a board."""

import unicodedata
from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from streamrank.engine.replay import replay_partition
from streamrank.errors import StreamrankError
from streamrank.files.text import Text
from streamrank.log import is_kafka, opened
from streamrank.log.port import Log, home
from streamrank.messages import codec, limits
from streamrank.tables import published, writer
from streamrank.tables.messages import Card
from streamrank.web.gallery import SUFFIXES, Gallery

_LOG_SUFFIX = ".streamrank.db"


def board_name(source: Path) -> str:
    source = source.resolve()
    return (source.name if source.is_dir() else source.stem) or "vote"


def log_path(source: Path) -> Path:
    """Beside the source, so that it is found from anywhere and two folders of one name stay apart."""
    return source / _LOG_SUFFIX if source.is_dir() else source.with_name(source.name + _LOG_SUFFIX)


def tokens_path(source: Path, log_url: str) -> Path:
    return Path(f"{log_path(source) if is_kafka(log_url) else log_url}-tokens")


async def earlier_run(source: Path, cards: list[Card]) -> tuple[Path, str]:
    """The log and the board that hold the source's votes, even if it has been renamed since."""
    own, name, wanted = log_path(source), board_name(source), {card.entity for card in cards}
    logs = _possible_logs(source)
    # A log that was left behind is the list's only if they have most lines in common.
    best, likeness = (own, name), 0.0 if logs == [own] else 0.5
    for path in logs:
        async with opened(str(path)) as log:
            rows = await published.ratings(log)
        for board, some in groupby(rows, attrgetter("board")):
            if (path, board) == (own, name):
                return own, name
            entities = {row.entity for row in some}
            if (shared := len(entities & wanted) / len(entities | wanted)) > likeness:
                best, likeness = (path, board), shared
    return best


def _possible_logs(source: Path) -> list[Path]:
    """A renamed folder takes its log along. A renamed list leaves it behind."""
    if (own := log_path(source)).exists():
        return [own]
    logs = sorted(source.parent.glob(f"?*{_LOG_SUFFIX}")) if source.is_file() else []
    return [log for log in logs if not log.with_name(log.name.removesuffix(_LOG_SUFFIX)).exists()]


def of_folder(folder: Path, gallery: Gallery) -> list[Card]:
    cards = [Card(name, image_urls=[gallery.url(name)]) for name in gallery.names()]
    if len(cards) < 2:
        raise StreamrankError(
            f"{folder} has fewer than two images ({', '.join(SUFFIXES)}) outside its subfolders"
        )
    return cards


def of_lines(file: Path, encoding: str | None) -> list[Card]:
    """Blank lines and repeats are left out."""
    with file.open("rb") as stream:
        text = b"".join(block for _, block in Text(stream, encoding).blocks()).decode()
    lines = [unicodedata.normalize("NFC", line).strip() for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > limits.NAME_LENGTH:
            raise StreamrankError(f"line {number} of {file} is over {limits.NAME_LENGTH:,} characters")
    cards = [Card(line) for line in dict.fromkeys(lines) if line]
    if len(cards) < 2:
        raise StreamrankError(f"{file} has fewer than two different lines")
    return cards


async def enter(log: Log, board: str, cards: list[Card], settings: Mapping[str, Any]) -> None:
    """Appends only what has changed. An entity that has left the source is retired, and keeps its votes."""
    board = codec.parse({"type": "entity", "board": board, "entity": "-"}).board
    evidence = (await replay_partition(log, home(log, board), only=board)).board(board).evidence
    images = {evidence.names[n]: evidence.details.get(n, {}).get("image_urls") for n in evidence.active}
    wanted = {card.entity: card.image_urls for card in cards}
    if images and images.keys().isdisjoint(wanted):
        raise StreamrankError(f"board {board!r} already ranks other things: name a new one with --board")
    changes = {key: value for key, value in settings.items() if getattr(evidence.settings, key) != value}
    events: list[dict[str, Any]] = [{"type": "settings", "settings": changes}] if changes else []
    events += [{"type": "entity", "entity": name, "retired": True} for name in images if name not in wanted]
    events += [
        {"type": "entity", "entity": name, "retired": False} | ({"image_urls": urls} if urls else {})
        for name, urls in wanted.items()
        if name not in images or urls not in (None, images[name])
    ]
    await writer.append_events(log, [codec.serialise(event | {"board": board}) for event in events])
