import asyncio
import gzip
import time
from pathlib import Path
from random import Random

import orjson
import pytest

from streamrank.engine.replay import replay_partition
from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.processor.hosting import processing
from streamrank.tables import published
from tests.support.events import event, settings, vote
from tests.support.topics import until
from tests.support.traffic import mixed_records

JSON = ("--format", "json")


def append(url, records, partition=0, partitions=None):
    """As a producer that is not ours would, unchecked."""

    async def write():
        async with opened(url, create=True, partitions=partitions) as log:
            await log.append(Topic.EVENTS, partition, [(None, record) for record in records])

    asyncio.run(write())


def process(url):
    """Runs a worker until all is published."""

    async def run():
        async with opened(url, create=True) as log, processing(log):
            folds = [await replay_partition(log, n) for n in range(log.partitions)]
            offsets = {name: fold.board(name).offset for fold in folds for name in fold.names()}

            async def is_out():
                return {ranking.board: ranking.offset for ranking in await published.rankings(log)} == offsets

            await until(is_out)

    asyncio.run(run())


@pytest.fixture(params=["public", "made up"])
def crowd(request, write):
    """8,931 votes on 59 models. The `id` is that of a pair of answers, so it repeats."""
    if request.param == "public":
        return request.getfixturevalue("shared_data") / "llmfao" / "crowd-comparisons.csv"
    random = Random(0)
    rows = (
        [
            number // 4,
            number % 13,
            random.randrange(124),
            random.choice(["left", "right", "tie"]),
            *random.sample(range(59), 2),
        ]
        for number in range(8931)
    )
    lines = ("{},{},{},{},model {},model {}\n".format(*row) for row in rows)
    return write("crowd.csv", "id,prompt,worker,winner,left,right\n" + "".join(lines))


def test_the_crowds_file_is_imported_ranked_and_audited(cli, crowd, log_url):
    for _ in range(2):
        cli("import", crowd, "--log", log_url, "--board", "llms")
    assert "nothing is published" in cli("audit", "--log", log_url, fails=True).err
    process(log_url)
    [shown], [from_file] = cli("show", "--log", log_url, *JSON).rows, cli("rank", crowd, *JSON).rows
    assert (shown["events"], shown["digest"], shown["entries"]) == (
        8931,
        from_file["digest"],
        from_file["entries"],
    )
    assert "59 rating rows equal the replay" in cli("audit", "llms", "--log", log_url).out


def test_a_failed_import_appends_nothing(cli, write):
    cli("import", write("good.jsonl", [vote("A", "B")]))
    for last in (vote("A", "A"), vote("B", "A", id="0")):
        bad = write("bad.jsonl", [*(vote("A", "B", id=str(n)) for n in range(25_000)), last])
        assert "line 25001" in cli("import", bad, fails=True).err.replace(",", "")
    assert len(cli("export").rows) == 1


def test_show_goes_past_the_published_entries_and_that_can_be_audited(cli, write):
    cli("import", write("votes.jsonl", [settings(published_entries=2), *(vote(n, n + 1) for n in range(9))]))
    process("streamrank.db")
    shown = cli("show", *JSON)
    assert shown.rows == cli("replay", *JSON).rows
    cli("audit", "--ranking", write("saved.json", shown.out))


def test_replay_stops_at_an_offset_or_an_append_time(cli, log_url):
    for records in ([vote("A", "B", time=10**12)] * 2, [vote("B", "A", time=0)]):
        append(log_url, list(map(orjson.dumps, records)))
        time.sleep(0.005)
    second = cli("export", "--log", log_url).rows[1]
    [at_offset] = cli("replay", "b", "--log", log_url, "--until", 1, *JSON).rows
    assert (second["offset"], at_offset["offset"], at_offset["events"]) == (1, 1, 2)
    for moment in (second["append_time"], at_offset["as_of"]):
        assert cli("replay", "b", "--log", log_url, "--until", moment, *JSON).rows == [at_offset]
    assert "at that point" in cli("replay", "b", "--log", log_url, "--until", "2001-01-01", fails=True).err


@pytest.mark.parametrize("command", ["replay", "judges"])
def test_an_offset_needs_a_board_when_there_are_several_partitions(cli, write, command):
    cli("import", write("votes.jsonl", [vote("A", "B")]), "--partitions", 2)
    assert "each partition has its own offsets" in cli(command, "--until", 0, fails=True).err
    cli(command, "b", "--until", 0)


@pytest.mark.parametrize("evidence", ["streamrank.db", "all.jsonl", "one.jsonl.gz"])
def test_a_saved_ranking_is_proven_or_refuted_later(cli, write, evidence):
    append("streamrank.db", mixed_records(Random(2), 200, boards=("b", "c")))
    [saved] = cli("replay", "b", *JSON).rows
    append(
        "streamrank.db", [orjson.dumps(event("retraction", of_judge="j1")), orjson.dumps(vote("e1", "e2"))]
    )
    write("all.jsonl", cli("export").out)
    Path("one.jsonl.gz").write_bytes(gzip.compress(cli("export", "--board", "b").out.encode()))
    Path("saved.json").write_text(orjson.dumps(saved, option=orjson.OPT_INDENT_2).decode(), "utf-16")
    assert "lag 2" in cli("audit", "--ranking", "saved.json", "--log", evidence).out
    saved["entries"][1]["rating"] += 1
    assert (
        "rating is"
        in cli("audit", "--ranking", write("forged.json", [saved]), "--log", evidence, fails=True).out
    )


def test_an_altered_export_does_not_prove_a_ranking(cli, write):
    cli("import", write("votes.jsonl", [vote("A", "B", judge="j")]))
    write("saved.json", cli("replay", *JSON).out)
    altered = write("export.jsonl", cli("export").out.replace('"j"', '"k"'))
    assert "digest is" in cli("audit", "--ranking", "saved.json", "--log", altered, fails=True).out


def test_export_then_import_keeps_rankings_and_digests_across_back_ends(cli, write, kafka_url):
    decaying = [settings("*", half_life_days=1e-6) | {"id": "decay"}, vote("e1", "e2", board="d", time=5)]
    append("first.db", list(map(orjson.dumps, decaying)))
    for seed in range(2):
        append("first.db", mixed_records(Random(seed), 200, boards=("b", "c", "d", "e")))

    def rankings(url):
        return [r | {"offset": 0, "partition": 0} for r in cli("replay", "--log", url, *JSON).rows]

    for source, target, partitions in (("first.db", kafka_url, 3), (kafka_url, "last.db", 2)):
        exported = write("export.jsonl", cli("export", "--log", source).out)
        cli("import", exported, "--log", target, "--partitions", partitions)
        assert rankings(target) == rankings("first.db") == rankings(exported)


def test_a_later_export_adds_only_what_is_new(cli, write):
    for _ in range(2):
        append("first.db", [orjson.dumps(vote("A", "B"))] * 2)
        cli("import", write("export.jsonl", cli("export", "--log", "first.db").out))
    assert cli("replay", *JSON).rows[0]["events"] == 4


def test_misrouted_records_can_be_brought_home(cli, write):
    for partition in (0, 1):
        append("streamrank.db", [orjson.dumps(vote("A", "B"))], partition, partitions=2)
    assert cli("replay", *JSON).rows[0]["events"] == 1
    cli("import", write("export.jsonl", cli("export").out), "--rejected")
    assert cli("replay", *JSON).rows[0]["events"] == 2


def test_another_topic_is_relayed_once(cli, kafka_url):
    append(kafka_url, [orjson.dumps(vote("A", "B")), b"garbage"])
    assert "offset 1" in cli("import", f"{kafka_url}.events").err
    cli("import", f"{kafka_url}.events")
    assert cli("replay", *JSON).rows[0]["events"] == 1
