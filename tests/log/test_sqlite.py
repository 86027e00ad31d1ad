import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import orjson
import pytest

from streamrank.log import open_log, opened
from streamrank.log.port import COMPACTION_LAG_MS, RETENTION_MS, LogError, LogUnavailable, Topic
from streamrank.log.sqlite import file, rows
from tests.support.commands import STREAMRANK
from tests.support.events import vote
from tests.support.tools import output_of, tool
from tests.support.topics import read_all

EVENTS = Topic.EVENTS


@pytest.fixture
async def log(path):
    async with opened(str(path), create=True) as log:
        yield log


@pytest.fixture
def clock(monkeypatch):
    now = [1_700_000_000_000]
    monkeypatch.setattr(rows, "now_ms", lambda: now[0])
    return now


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


async def start_python(body, path):
    """Runs `body` in another process, with `log` open."""
    program = (
        "import asyncio, sys\nfrom streamrank.log import opened\nfrom streamrank.log.port import *\n"
        "async def main():\n  async with opened(sys.argv[1], create=True) as log:\n"
        + "".join(f"    {line}\n" for line in body)
        + "asyncio.run(main())"
    )
    return await asyncio.create_subprocess_exec(
        sys.executable, "-u", "-c", program, path, stdout=subprocess.PIPE
    )


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("content", [b"a,b,winner\n" * 500, b"a,b\n", b"\n", "rollback", "wal"])
async def test_a_file_that_is_not_ours_is_refused_untouched(path, content, create):
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        run_sql(
            path, f"PRAGMA journal_mode = {'wal' if content == 'wal' else 'delete'}; CREATE TABLE mine (x)"
        )
    before = path.read_bytes()
    with pytest.raises(LogError, match="not a streamrank log"):
        await open_log(str(path), create=create)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


async def test_a_newer_format_is_refused_untouched(path):
    await (await open_log(str(path), create=True)).close()
    run_sql(path, f"PRAGMA user_version = {file.FORMAT + 1}")
    before = path.read_bytes()
    with pytest.raises(LogError, match="upgrade streamrank"):
        await open_log(str(path), create=True)
    assert path.read_bytes() == before


async def test_odd_paths(tmp_path):
    odd = tmp_path / "new folder" / "what?#100%.db"
    await (await open_log(str(odd), create=True)).close()
    assert list(odd.parent.iterdir()) == [odd]
    with pytest.raises(LogError, match="cannot use"):
        await open_log(str(tmp_path), create=True)


async def test_only_events_wait_for_the_disk(log):
    for topic, level in [(EVENTS, 2), (Topic.RATINGS, 1), (EVENTS, 2)]:
        await log.append(topic, 0, [(b"k", b"v")])
        assert log._file._writer.execute("PRAGMA synchronous").fetchone() == (level,)
    assert log._file.reader.execute("PRAGMA journal_mode").fetchone() == ("wal",)


async def test_the_write_ahead_log_stays_small_and_is_checkpointed_only_under_the_write_lock(log, path):
    under_lock = []
    log._file._checkpointer.set_trace_callback(lambda _: under_lock.append(log._file._writer.in_transaction))
    for _ in range(40):
        await log.append(EVENTS, 0, [(None, b"x" * 900_000)])
        assert path.with_name("log.db-wal").stat().st_size < 10_000_000
    assert set(under_lock) == {True}
    assert log._file._writer.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)


async def test_append_times_do_not_follow_a_clock_backwards(log, clock):
    await log.append(EVENTS, 0, [(None, b"1")])
    clock[0] -= 5000
    await log.append(EVENTS, 0, [(None, b"2")])
    assert list((await anext(log.read(EVENTS, 0, 0, 2))).times) == [clock[0] + 5000] * 2


async def test_tables_lose_replaced_records_and_later_their_tombstones(log, clock):
    await log.append(
        Topic.OPEN, 0, [(b"a", b"a1"), (b"b", b"b1"), (b"c", b"c1"), (b"a", b"a2"), (b"b", None)]
    )
    clock[0] += COMPACTION_LAG_MS + 1
    await log.append(Topic.OPEN, 0, [(b"c", b"c2")])
    assert await read_all(log, Topic.OPEN) == [(2, b"c1"), (3, b"a2"), (4, b""), (5, b"c2")]
    clock[0] += rows.TOMBSTONE_MS
    await log.append(Topic.OPEN, 0, [(b"d", b"d1")])
    assert await read_all(log, Topic.OPEN) == [(3, b"a2"), (5, b"c2"), (6, b"d1")]
    assert await log.bounds(Topic.OPEN, 0) == (3, 7)
    assert await read_all(log, Topic.OPEN, 0, 4, 5) == []


@pytest.mark.parametrize("topic", RETENTION_MS)
async def test_requests_and_rejects_are_bounded_by_age_and_number(log, clock, monkeypatch, topic):
    monkeypatch.setattr(rows, "KEPT_RECORDS", 5)
    await log.append(EVENTS, 0, [(None, b"x")] * 9)
    await log.append(topic, 0, [(None, b"old")] * 2)
    clock[0] += RETENTION_MS[topic] + 1
    await log.append(topic, 0, [(None, b"new")])
    assert await read_all(log, topic) == [(2, b"new")]
    clock[0] += 1000
    await log.append(topic, 0, [(None, b"many")] * 7)
    await log.append(EVENTS, 0, [(None, b"x")])
    assert await log.bounds(topic, 0) == (5, 10)
    assert await log.bounds(EVENTS, 0) == (0, 10)


@pytest.mark.parametrize("deleted", [0, 2, 4])
async def test_a_deleted_event_is_an_error_not_a_shorter_history(log, path, deleted):
    await log.append(EVENTS, 0, [(None, b"x")] * 5)
    run_sql(path, f"DELETE FROM events_0 WHERE offset = {deleted}")
    with pytest.raises(LogError, match=f"no longer has offset {deleted}"):
        await read_all(log, EVENTS)


async def test_nothing_is_acknowledged_into_a_deleted_file(log, path):
    path.unlink()
    with pytest.raises(LogError, match="deleted or replaced"):
        await log.append(EVENTS, 0, [(None, b"x")])


async def test_a_long_write_elsewhere_delays_appends_but_not_the_event_loop(log, path, monkeypatch):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = asyncio.create_task(log.append(EVENTS, 0, [(None, b"x")]))
        assert (await asyncio.wait([waiting], timeout=0.2))[1] == {waiting}
        async with opened(str(path), create=True) as second:
            assert await second.bounds(EVENTS, 0) == (0, 0)
        other.execute("COMMIT")
        assert await waiting == 0
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(file, "LOCK_PATIENCE_S", 0.05)
        with pytest.raises(LogUnavailable, match="locked"):
            await log.append(EVENTS, 0, [(None, b"x")])


async def test_kill_9_during_an_append_loses_nothing_acknowledged_and_leaves_no_part(path):
    size = 40_000
    body = [f"while True: print(await log.append(Topic.EVENTS, 0, [(None, b'x' * 100)] * {size}))"]
    for delay in (0.01, 0.03, 0.06):
        writer = await start_python(body, path)
        first = await writer.stdout.readline()
        await asyncio.sleep(delay)
        writer.kill()
        acknowledged = int((first + (await writer.communicate())[0]).split()[-1])
        async with opened(str(path)) as log:
            count = len(await read_all(log, EVENTS))
        assert count - 1 in (acknowledged, acknowledged + size)


async def test_a_full_disk_is_a_clear_error_and_the_log_goes_on_once_there_is_room(path):
    body = [
        "import resource",
        "_, hard = resource.getrlimit(resource.RLIMIT_FSIZE)",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, hard))",
        "try:",
        "  while True: last = await log.append(Topic.EVENTS, 0, [(None, b'x' * 100)] * 3000)",
        "except LogUnavailable as error: print(last, error)",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))",
        "await log.append(Topic.EVENTS, 0, [(None, b'after')])",
    ]
    last, message = (await (await start_python(body, path)).communicate())[0].decode().split(" ", 1)
    assert "full" in message
    async with opened(str(path)) as log:
        assert [value for _, value in await read_all(log, EVENTS)] == [b"x" * 100] * (int(last) + 1) + [
            b"after"
        ]


async def test_an_append_that_runs_out_of_room_writes_to_no_partition(path):
    async with opened(str(path), create=True, partitions=2) as log:
        log._file._writer.execute("PRAGMA max_page_count = 200")
        with pytest.raises(LogUnavailable, match="disk is full"):
            await log.append_all(EVENTS, {0: [(None, b"fits")], 1: [(None, b"x" * 1000)] * 2000})
        assert await log.append(EVENTS, 0, [(None, b"first")]) == 0
        assert await log.bounds(EVENTS, 1) == (0, 0)


async def test_one_processor_a_file_and_no_stale_lock(log, path):
    holder = await start_python(["log.lock_for_processing()", "print()", "await asyncio.sleep(600)"], path)
    try:
        await holder.stdout.readline()
        with pytest.raises(LogError, match="already processing"):
            log.lock_for_processing()
        assert await log.append(EVENTS, 0, [(None, b"appending needs no lock")]) == 0
    finally:
        holder.kill()
        await holder.communicate()
    link = path.with_name("link.db")
    link.symlink_to(path)
    async with opened(str(link)) as same_file:
        same_file.lock_for_processing()
        with pytest.raises(LogError, match="already processing"):
            log.lock_for_processing()
    log.lock_for_processing()


@pytest.mark.parametrize("sides", [None, ["-wal"], ["-wal", "-shm"]], ids=["closed", "with wal", "with both"])
async def test_a_read_only_copy_is_read_whole_and_left_as_it_is(path, tmp_path, sides):
    (folder := tmp_path / "copy").mkdir()
    async with opened(str(path), create=True) as log:
        await log.append(EVENTS, 0, [(None, orjson.dumps(vote("fig", "nut")))] * 3)
        for side in ["", *sides] if sides else []:
            shutil.copy(f"{path}{side}", folder)
    if not sides:
        shutil.copy(path, folder)
    for each in [*folder.iterdir(), folder]:
        each.chmod(0o555)
    before = {each: each.read_bytes() for each in folder.iterdir()}
    # Root may write to anything, unless it gives that right up.
    humbly = [tool("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    ranking = output_of(*humbly, *STREAMRANK, "replay", "--format", "json", "--log", folder / path.name)
    assert orjson.loads(ranking)["events"] == 3
    assert {each: each.read_bytes() for each in folder.iterdir()} == before
