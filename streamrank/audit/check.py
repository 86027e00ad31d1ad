"""Checks each statement at its own offset, so that live traffic raises no false alarm."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from streamrank.audit.compare import (
    RELEASE_OF_ALGORITHM,
    evidence_differences,
    movement,
    ranking_differences,
    row_differences,
)
from streamrank.engine.fold import Fold
from streamrank.engine.replay import Progress, batches, new_fold, pausing
from streamrank.engine.standings import Standings
from streamrank.engine.state import BoardState, standings_of
from streamrank.engine.strays import Census
from streamrank.log.port import Log, Readable, Topic, home, partitions_for
from streamrank.messages import codec, kinds
from streamrank.messages.events import EVERY_BOARD
from streamrank.messages.outputs import (
    ALGORITHM,
    RELEASE,
    Ranking,
    Rating,
    rating_key,
    rating_prefix,
    view_key,
)
from streamrank.tables.published import read_table
from streamrank.tables.rejects import RejectCounts


@dataclass
class Finding:
    """The audit of one board, or of one filtered ranking of it."""

    board: str
    # Of the ranking. None when the board has none yet.
    offset: int | None = None
    rows: int = 0
    # Events in the log that the ranking does not count yet. That is lag, not a fault.
    lag: int = 0
    differences: list[str] = field(default_factory=list)
    # The release that made the ranking, if its algorithm is another. Then only the evidence can differ.
    made_by: str | None = None
    movement: list[str] = field(default_factory=list)
    # Whether the log has since lost votes that the ranking may have counted.
    is_before_prune: bool = False
    # The view or the tags to which the ranking is restricted, in words.
    restriction: str = ""


class Intake:
    """The records that no ranking counts, in the partitions that were read."""

    def __init__(self, log: Readable) -> None:
        self.rejects = RejectCounts()
        self._log, self._census = log, Census(log)

    async def fold(self, partition: int, progress: Progress | None) -> Fold:
        fold = new_fold(self._log, partition)
        async for batch in batches(self._log, partition, progress=progress):
            refused = fold.apply(batch.values, batch.offsets, batch.times).rejects
            self.rejects.add(self._census.add(partition, batch, refused)[0])
        return fold

    @property
    def uncopied(self) -> int:
        """Strays that wait for a worker. It is known only once every partition is read."""
        return sum(map(len, self._census.uncopied().values()))


@dataclass
class _Statement:
    """What is said to hold for a board at one offset."""

    finding: Finding
    offset: int
    ranking: Ranking | None = None
    rows: list[Rating] = field(default_factory=list)
    # Every entity that has a row, at any offset. None where there is no table to check.
    in_table: set[str] | None = None

    @classmethod
    def of(cls, ranking: Ranking) -> "_Statement":
        finding = Finding(ranking.board, ranking.offset, restriction=ranking.restriction)
        return cls(finding, ranking.offset, ranking)

    def subject(self, fold: Fold) -> BoardState:
        """A view that the board lacks is held against the whole board, from which it then differs."""
        board, ranking = fold.board(self.finding.board), self.ranking
        if ranking and ranking.view is not None:
            return board.views().get(ranking.view, board)
        return board.filtered(ranking.where) if ranking and ranking.where else board


async def audit_published(
    log: Log,
    board: str | None,
    progress: Progress | None = None,
    intake: Intake | None = None,
    view: str | None = None,
) -> list[Finding]:
    """With `view`, only the views of that name. Otherwise the rankings, their rows and all their views."""
    findings: list[Finding] = []
    intake = intake or Intake(log)
    for partition in partitions_for(log, board):
        # Rankings are written last and read first, so the rows are at least as new as they are.
        rankings = await read_table(log, Topic.RANKINGS, partition)
        ratings = await read_table(log, Topic.RATINGS, partition, rating_prefix(board))
        if board is not None:
            rankings = {key: value for key, value in rankings.items() if key == board.encode()}
        by_board, statements = _statements(rankings, ratings)
        # A log without views may lack their topic, and its auditor the right to read it.
        if view is not None or any(each.ranking and each.ranking.settings.views for each in statements):
            table = await read_table(log, Topic.VIEWS, partition, rating_prefix(board))
            of_views = _view_statements(table, view, findings)
            statements = statements + of_views if view is None else of_views
        fold = await intake.fold(partition, progress)
        await _check(log, fold, statements)
        if view is not None:
            continue
        for name in fold.names():
            if board in (None, name) and by_board.setdefault(name, Finding(name)).offset is None:
                by_board[name].lag = fold.board(name).events
        findings += by_board.values()
    if board is None:
        for added in (await log.partitions_of(Topic.EVENTS))[log.partitions :]:
            await intake.fold(added, progress)
    return sorted(findings, key=lambda finding: (finding.board, finding.restriction))


async def audit_saved(
    log: Readable, rankings: Sequence[Ranking], progress: Progress | None = None, intake: Intake | None = None
) -> list[Finding]:
    intake = intake or Intake(log)
    statements = list(map(_Statement.of, rankings))
    by_partition: defaultdict[int, list[_Statement]] = defaultdict(list)
    for statement in statements:
        by_partition[home(log, statement.finding.board)].append(statement)
    for partition, some in by_partition.items():
        await _check(log, await intake.fold(partition, progress), some)
    return [statement.finding for statement in statements]


def _statements(
    rankings: dict[bytes, bytes], ratings: dict[bytes, bytes]
) -> tuple[dict[str, Finding], list[_Statement]]:
    findings: dict[str, Finding] = {}
    statements: dict[tuple[str, int], _Statement] = {}
    for key, value in rankings.items():
        board, ranking = key.decode(errors="replace"), codec.decode_output(value, Ranking)
        finding = findings[board] = Finding(board)
        if ranking is None or ranking.board != board or ranking.restriction:
            finding.differences.append("what is published under its key is not its ranking")
        else:
            finding.offset = ranking.offset
            statements[board, ranking.offset] = _Statement(finding, ranking.offset, ranking, in_table=set())
    for key, value in ratings.items():
        row = codec.decode_output(value, Rating)
        board = row.board if row else key.decode(errors="replace")
        finding = findings.setdefault(board, Finding(board))
        if row is None or key != rating_key(row.board, row.entity):
            finding.differences.append(f"the rating table holds something else under {key[:100]!r}")
            continue
        finding.rows += 1
        # A row older than the ranking was left because it had not changed, so it must still hold there.
        offset = row.offset if finding.offset is None else max(row.offset, finding.offset)
        statements.setdefault((board, offset), _Statement(finding, offset)).rows.append(row)
        if (
            finding.offset is not None
            and (in_table := statements[board, finding.offset].in_table) is not None
        ):
            in_table.add(row.entity)
    return findings, list(statements.values())


def _view_statements(
    table: dict[bytes, bytes], view: str | None, findings: list[Finding]
) -> list[_Statement]:
    """Adds their findings to `findings`, and one for each record that is not the view in its key."""
    statements = []
    for key, value in table.items():
        ranking = codec.decode_output(value, Ranking)
        if ranking is None or ranking.view is None or key != view_key(ranking.board, ranking.view):
            problem = "what is published under this key is not its view"
            findings.append(Finding(key.decode(errors="replace"), differences=[problem]))
        elif view in (None, ranking.view):
            statements.append(_Statement.of(ranking))
            findings.append(statements[-1].finding)
    return statements


async def _check(log: Readable, latest: Fold, statements: list[_Statement]) -> None:
    async for statement, standings in _replayed(log, latest, statements):
        finding = statement.finding
        if statement.ranking and statement.ranking.algorithm != ALGORITHM:
            algorithm, release = statement.ranking.algorithm, statement.ranking.release
            finding.made_by = None if release == RELEASE else release or RELEASE_OF_ALGORITHM.get(algorithm)
            if not finding.made_by:
                finding.differences.append(f"it was made by algorithm {algorithm}, but by no known release")
        if standings is None:
            finding.differences.append(
                f"the log has no events for this board up to offset {statement.offset:,}"
            )
            continue
        if statement.ranking:
            finding.lag = max(latest.board(finding.board).events - standings.heading.events, 0)
            finding.differences += evidence_differences(statement.ranking, standings.heading)
            if finding.made_by:
                finding.movement += movement(statement.ranking, standings)
                continue
            finding.differences += ranking_differences(statement.ranking, standings)
        if statement.rows and not standings.heading.error:
            if not statement.ranking and standings.heading.offset != statement.offset:
                finding.differences.append(
                    f"a rating row has offset {statement.offset:,}, which is not this board's"
                )
            finding.differences += row_differences(statement.rows, standings)
        if statement.in_table is not None and (missing := set(standings.names) - statement.in_table):
            missing = _never_removed(missing, latest, finding)
            finding.differences += [f"the rating table lacks {name!r}" for name in sorted(missing)]
    pruned_to = await log.pruned_to(latest.partition)
    for statement in statements:
        statement.finding.is_before_prune |= statement.offset < pruned_to - 1 and bool(
            statement.finding.differences
        )


def _never_removed(names: set[str], latest: Fold, finding: Finding) -> set[str]:
    """Leaves out each entity whose row an event after the ranking may rightly have deleted."""
    if latest.has_expiry_after(finding.board, finding.offset or 0):
        return set()
    own, shared = (latest.board(name).history for name in (finding.board, EVERY_BOARD))
    starts = [max(len(history) - finding.lag, 0) for history in (own, shared)]
    if kinds.RETRACTION in own.kinds(starts[0]) + shared.kinds(starts[1]):
        return set()
    later = (own[place] for place, kind in enumerate(own.kinds(starts[0]), starts[0]) if kind == kinds.ENTITY)
    return names - {event.entities[0] for event in later if event.is_detailed}


async def _replayed(
    log: Readable, latest: Fold, statements: list[_Statement]
) -> AsyncIterator[tuple[_Statement, Standings | None]]:
    """Most statements are about the end of the log. Only the others need a second replay."""
    current: list[_Statement] = []
    earlier: defaultdict[int, list[_Statement]] = defaultdict(list)
    for statement in statements:
        if latest.has_expiry_after(statement.finding.board, statement.offset):
            earlier[statement.offset].append(statement)
        elif not latest.has(statement.finding.board):
            yield statement, None
        elif statement.offset >= latest.board(statement.finding.board).offset:
            current.append(statement)
        else:
            earlier[statement.offset].append(statement)
    for statement, standings in zip(
        current, standings_of([each.subject(latest) for each in current]), strict=True
    ):
        yield statement, standings
    if earlier:
        fold = new_fold(log, latest.partition)
        async for offset in pausing(fold, batches(log, latest.partition), earlier):
            for statement in earlier[offset]:
                board = statement.finding.board
                yield statement, statement.subject(fold).standings() if fold.has(board) else None
