"""What a release stored must open in every later one. Never regenerate these files: add a folder."""

import gzip
from pathlib import Path

import orjson
import pytest

from streamrank.outputs import ALGORITHM
from tests.support.commands import streamrank

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_log_and_its_export_open_whole_and_prove_the_saved_rankings(folder, tmp_path):
    log, export, saved = tmp_path / "log.db", folder / "export.jsonl", folder / "rankings.jsonl"
    log.write_bytes(gzip.decompress((folder / "log.db.gz").read_bytes()))
    assert streamrank("export", "--log", log).stdout == export.read_text("utf-8")
    streamrank("import", export, "--log", tmp_path / "imported.db")
    replayed = streamrank("replay", "--log", tmp_path / "imported.db", "--format", "json").stdout
    then, now = (
        [orjson.loads(line) for line in text.splitlines()] for text in (saved.read_text("utf-8"), replayed)
    )
    assert [(each["events"], each["digest"]) for each in now] == [
        (each["events"], each["digest"]) for each in then
    ]
    if then[0]["algorithm"] == ALGORITHM:
        for source in (log, export):
            streamrank("audit", "--ranking", saved, "--log", source)
