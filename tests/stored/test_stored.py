"""What a release stored must open in every later one. Never regenerate these files.

A new format adds a folder, and a new `ALGORITHM` adds its rankings to each.
"""

import gzip
from pathlib import Path

import orjson
import pytest

from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.messages.outputs import ALGORITHM
from streamrank.processor.hosting import processing
from streamrank.tables import published
from tests.support.commands import streamrank
from tests.support.topics import until

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture
def log(folder, tmp_path):
    (tmp_path / "log.db").write_bytes(gzip.decompress((folder / "log.db.gz").read_bytes()))
    return tmp_path / "log.db"


def fields(text, *names):
    return [[orjson.loads(line)[name] for name in names] for line in text.splitlines()]


def test_the_log_and_its_export_open_whole_and_prove_the_saved_rankings(folder, log, tmp_path):
    export = folder / "export.jsonl"
    assert streamrank("export", "--log", log).stdout == export.read_text("utf-8")
    streamrank("import", export, "--log", tmp_path / "imported.db")
    replayed = streamrank("replay", "--log", tmp_path / "imported.db", "--format", "json").stdout
    saved = {fields(path.read_text("utf-8"), "algorithm")[0][0]: path for path in folder.glob("rankings*")}
    for path in saved.values():
        assert fields(replayed, "events", "digest") == fields(path.read_text("utf-8"), "events", "digest")
    for source in (log, export):
        streamrank("audit", "--ranking", saved[ALGORITHM], "--log", source)


async def test_a_worker_brings_the_stored_log_up_to_date(folder, log):
    async with opened(str(log), create=True) as stored, processing(stored):

        async def is_current():
            return {ranking.algorithm for ranking in await published.rankings(stored)} == {ALGORITHM}

        await until(is_current)
        # The stored file lacks the topics that came later.
        bounds = {topic: await stored.bounds(topic, 0) for topic in Topic}
        assert bounds[Topic.EVENTS] == (0, 107)
        assert all(bounds[topic][1] > 0 for topic in (Topic.RANKINGS, Topic.RATINGS))
    streamrank("audit", "--log", log)
    assert streamrank("export", "--log", log).stdout == (folder / "export.jsonl").read_text("utf-8")
