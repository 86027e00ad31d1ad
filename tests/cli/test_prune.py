"""Retention, erasure and the past, through the commands."""

import asyncio
import io
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import cramjam
import orjson
import pytest

from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.messages import limits
from streamrank.tables.published import read_table
from tests.support.commands import STREAMRANK, Worker
from tests.support.events import event, settings, vote
from tests.support.servers import eventually
from tests.support.topics import administering, read_all

DAY = 86_400_000
ANN = "ann@example.org"


def aged(days, *events):
    return [each | {"first_appended": time.time_ns() // 10**6 - days * DAY} for each in events]


def entities(ranking):
    return sorted(entry["entity"] for entry in ranking["entries"])


def on_log(url, work):
    async def run():
        async with opened(url) as log:
            return await work(log)

    return asyncio.run(run())


def history():
    old = aged(
        30,
        settings(elo_k=7),
        event("entity", entity="E"),
        vote("A", "B", id="old"),
        vote("X", "Y", board="d"),
    )
    return [*old, vote("A", "B", id="old"), *aged(2, vote("C", "D")), vote("C", "E")]


def published(cli, url):
    """Once a worker has caught up."""

    def current():
        shown, replayed = (
            cli(name, "--log", url, "--format", "json", fails=None).rows for name in ("show", "replay")
        )
        return shown == replayed and shown

    return eventually(current)


def test_old_votes_go_while_a_worker_runs_and_the_export_keeps_the_past(cli, write, log_url):
    cli("import", write("events.jsonl", history()), "--log", log_url, "--partitions", 2)
    with Worker(log_url) as worker:
        before = write("before.jsonl", published(cli, log_url))
        said = cli("prune", "--keep-days", 7, "--export", "old.jsonl.gz", "--yes", "--log", log_url).out
        assert "2 votes appended before" in said and "Removed 3 records" in said
        [after] = published(cli, log_url)
        assert (entities(after), after["settings"]["elo_k"]) == (["C", "D", "E"], 7)
        cli("audit", "--log", log_url)
        assert worker.terminate() == 0
    assert "Nothing to remove" in cli("prune", "--keep-days", 7, "--log", log_url).out

    refusal = cli("audit", "--ranking", before, "--log", log_url, fails=True)
    assert "from before a prune" in refusal.out and refusal.err.endswith("4")
    cli("audit", "--ranking", before, "--log", "old.jsonl.gz")
    pruned = write("pruned.jsonl", cli("export", "--log", log_url).out)
    assert '"old"' not in Path(pruned).read_text()
    cli("audit", "--ranking", write("after.json", [after]), "--log", pruned)
    cli("import", pruned, "--log", "moved.db")
    yesterday = time.time_ns() // 10**6 - DAY
    for source, point in [
        (log_url, 1),
        (log_url, yesterday),
        (pruned, 1),
        (pruned, yesterday),
        ("moved.db", yesterday),
    ]:
        assert "before a prune" in cli("replay", "b", "--until", point, "--log", source, fails=True).err

    kept = Path("old.jsonl.gz").read_bytes()
    assert (
        "old-2.jsonl.gz"
        in cli("prune", "--keep-days", 1, "--export", "old.jsonl.gz", "--yes", "--log", log_url).out
    )
    assert Path("old.jsonl.gz").read_bytes() == kept
    with Worker(log_url):
        assert [entities(ranking) for ranking in published(cli, log_url)] == [["C", "E"]]


def test_nothing_changes_without_a_yes_or_with_a_bad_request(cli, write, monkeypatch):
    cli("import", write("events.jsonl", history()))
    whole = cli("export").out
    for answer in ("", "\n", "no\n"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        assert "nothing was removed" in cli("prune", "--keep-days", 7, fails=True).err
    for arguments, cause in [
        ((), "say what to remove"),
        (("--keep-days", 7, "--before", "2020-01-01"), "say what to remove"),
        (("--keep-days", "nan"), "--keep-days"),
        (("--before", 1_700_000_000), "takes a time"),
        (("--forget", ""), "takes a judge's name"),
        (("--keep-days", 7, "--export", "missing/old.jsonl"), "cannot save an export"),
    ]:
        assert cause in cli("prune", *arguments, "--yes", fails=True).err
    assert cli("export").out == whole
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert "Removed 3 records" in cli("prune", "--keep-days", 7).out


@pytest.mark.parametrize("worker_runs", [True, False])
def test_a_forgotten_judge_leaves_no_name_and_takes_nothing_else(cli, write, log_url, worker_runs, tmp_path):
    theirs = [
        *(vote("A", "B", id=f"v{n}") for n in range(300)),
        event("impression", id="i", shown=["A", "B"]),
        settings(elo_k=7),
    ]
    others = [
        event("click", impression="i", entity="A"),
        event("retraction", "*", of_judge=ANN),
        vote("C", "D"),
    ]
    cli("import", write("e.jsonl", [*(each | {"judge": ANN} for each in theirs), *others]), "--log", log_url)
    garbage = [(None, orjson.dumps({"judge": ANN})), (None, b"unrelated garbage")]
    on_log(log_url, lambda log: log.append(Topic.EVENTS, 0, garbage))

    async def stored(log):
        chunks = (await read_table(log, Topic.CHECKPOINTS, 0)).items()
        records = [
            value for topic in (Topic.EVENTS, Topic.REJECTS) for _, value in await read_all(log, topic)
        ]
        return records + [
            bytes(cramjam.lz4.decompress_block(value[17:])) for key, value in chunks if len(key) == 16
        ]

    with Worker(log_url, checkpoint_records=1) as worker:
        published(cli, log_url)
        eventually(lambda: any(ANN.encode() in each and each[:1] != b"{" for each in on_log(log_url, stored)))
        if not worker_runs:
            worker.kill()
        assert "Left:" not in cli("prune", "--forget", ANN, "--yes", "--log", log_url).out
        left = b"".join(on_log(log_url, stored))
        assert ANN.encode() not in left and left.count(b"unrelated garbage") == 2
        assert not [file for file in tmp_path.glob("log.db*") if ANN.encode() in file.read_bytes()]
        [ranking] = (
            published(cli, log_url)
            if worker_runs
            else cli("replay", "--log", log_url, "--format", "json").rows
        )
    assert (entities(ranking), ranking["unjoined_clicks"], ranking["settings"]["elo_k"]) == (["C", "D"], 0, 7)


def test_killed_at_any_moment_it_loses_nothing_else_and_a_second_run_finishes(cli, write, log_url):
    old = aged(30, *(vote("A", f"old {n % 50}", board=f"b{n % 4}", id=str(n)) for n in range(4_000)))
    new = [vote("A", f"new {n}", board=f"b{n % 4}") for n in range(40)]
    cli("import", write("e.jsonl", [*new[:20], *old, *new[20:]]), "--log", log_url, "--partitions", 4)
    command = ["prune", "--keep-days", "7", "--yes", "--log", log_url]

    async def progress(log):
        ends = sum([(await log.bounds(Topic.EVENTS, each))[1] for each in range(4)])
        return ends, sum([await log.pruned_to(each) > 0 for each in range(4)])

    async def kill_once(log, has_got_there):
        with subprocess.Popen([*STREAMRANK, *command], stdout=subprocess.DEVNULL) as process:  # noqa: ASYNC220
            while process.poll() is None and not has_got_there(*await progress(log)):  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            process.kill()

    def standing():
        rankings = cli("replay", "--log", log_url, "--format", "json").rows
        return sorted(name for ranking in rankings for name in entities(ranking) if name.startswith("new"))

    expected = standing()
    for step in (lambda ends, _: ends > 4_040, lambda _, pruned: pruned >= 1, lambda _, pruned: pruned >= 2):
        on_log(log_url, partial(kill_once, has_got_there=step))
        assert standing() == expected and len(expected) == 40
    cli(*command)
    assert sorted(row["b"] for row in cli("export", "--log", log_url).rows if "b" in row) == expected


def test_a_relay_does_not_bring_pruned_votes_back(cli, kafka_url, write):
    cli("import", write("e.jsonl", [vote("A", "B", id="1"), vote("C", "D", id="2")]), "--log", kafka_url)
    cli("import", f"{kafka_url}.events")
    for _ in range(2):
        cli("import", write("more.jsonl", [vote("E", "F")]))
        cli("prune", "--before", "2999-01-01", "--yes")
        cli("import", f"{kafka_url}.events")
        assert {row["type"] for row in cli("export").rows} == {"expiry"}


def test_the_rest_of_a_log_whose_start_is_gone_can_be_saved(cli, write, log_url):
    cli("import", write("e.jsonl", [vote("A", str(n)) for n in range(6)]), "--log", log_url)

    async def delete_start():
        async with administering(log_url) as admin:
            await admin.delete_before("events", 0, 2)

    if log_url.startswith("kafka"):
        asyncio.run(delete_start())
    else:
        with closing(sqlite3.connect(log_url)) as db:
            db.executescript("DELETE FROM events_0 WHERE offset IN (0, 1, 4)")
    for command in (["replay"], ["export"], ["prune", "--keep-days", 0, "--yes"]):
        assert "export --salvage" in cli(*command, "--log", log_url, fails=True).err
    rest = cli("export", "--salvage", "--log", log_url)
    assert [row["b"] for row in rest.rows] == (
        ["2", "3", "4", "5"] if log_url.startswith("kafka") else ["2", "3", "5"]
    )
    assert "offsets 0 to 1" in rest.err


def test_a_time_and_a_budget_mean_the_same_after_export_and_import(cli, write):
    def answers(days, *numbers):
        return aged(
            days, *(vote("A", str(n), board=board, request=f"r{n}") for n in numbers for board in "abcd")
        )

    cli("import", write("1.jsonl", [*answers(9, 1, 2), *answers(5, 3)]), "--partitions", 3)
    cli("import", write("2.jsonl", [settings("*", budget=1), *answers(0, 4)]))
    cli("import", write("export.jsonl", cli("export").out), "--log", "moved.db")
    for until, expected in [
        (["--until", time.time_ns() // 10**6 - 7 * DAY], ["1", "2", "A"]),
        ([], ["1", "2", "3", "A"]),
    ]:
        for log in ("streamrank.db", "moved.db"):
            assert (
                list(map(entities, cli("replay", *until, "--log", log, "--format", "json").rows))
                == [expected] * 4
            )


def test_a_backdated_export_fails_the_audit(cli, write):
    cli("import", write("e.jsonl", aged(1, vote("A", "B")) + [vote("B", "A")]))  # noqa: RUF005
    saved, rows = write("saved.json", cli("replay", "--format", "json").rows), cli("export").rows
    cli("audit", "--ranking", saved, "--log", write("true.jsonl", rows))
    rows[0]["first_appended"] -= DAY
    assert "seal is" in cli("audit", "--ranking", saved, "--log", write("false.jsonl", rows), fails=True).out
    rows[0]["type"] = "Comparison"
    assert (
        "offset 0 of partition 0 is damaged"
        in cli("replay", "--log", write("bad.jsonl", rows), fails=True).err
    )


def test_the_expiry_of_another_log_ends_no_vote_of_this_one(cli, write):
    cli("import", write("e.jsonl", history()))
    cli("prune", "--keep-days", 7, "--yes")
    export = write("export.jsonl", cli("export").out)
    cli("import", write("own.jsonl", aged(50, vote("M", "N", board="own"))), "--log", "other.db")
    assert "would also end 1 of" in cli("import", export, "--log", "other.db", fails=True).err
    assert len(cli("export", "--log", "other.db").rows) == 1
    for _ in range(2):
        cli("import", export, "--log", "new.db")


def test_forgetting_nobody_costs_no_history_and_forgetting_can_be_repeated(cli, write, log_url):
    votes = [vote("A", "B", judge="bob"), vote("C", "D", judge="eve"), vote("E", "F")]
    cli("import", write("e.jsonl", votes), "--log", log_url, "--partitions", 2)
    whole = cli("export", "--log", log_url).out
    assert "No record has that judge" in cli("prune", "--forget", "bbo", "--log", log_url).out
    assert cli("export", "--log", log_url).out == whole
    for judge in ("bob", "bob", "eve", "eve"):
        cli("prune", "--forget", judge, "--yes", "--log", log_url)
    # The last run removed nothing, so the ranking before it can still be replayed.
    [ranking] = cli("replay", "b", "--until", 5, "--log", log_url, "--format", "json").rows
    assert entities(ranking) == ["E", "F"]


def test_an_event_that_a_full_board_refused_does_not_count_once_there_is_room(cli, monkeypatch):
    monkeypatch.setattr(limits, "ENTITIES_PER_BOARD", 4)
    votes = [*aged(30, vote("A", "B")), vote("C", "D"), vote("E", "F")]

    async def fill():
        async with opened("streamrank.db", create=True) as log:
            await log.append(Topic.EVENTS, 0, [(None, orjson.dumps(each)) for each in votes])

    asyncio.run(fill())
    cli("prune", "--keep-days", 7, "--yes")
    assert entities(cli("replay", "--format", "json").rows[0]) == ["C", "D"]
