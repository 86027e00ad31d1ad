import gzip
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from streamrank.files.records import BadFile
from tests.files.reading import events_of, read_path
from tests.support.tools import missing

PASSWORD = "hunter2"
TABLES = """
DROP TABLE IF EXISTS entities;
DROP TABLE IF EXISTS comparisons;
CREATE TABLE entities (id integer PRIMARY KEY, name text, description text, image_urls json, rating float);
CREATE TABLE comparisons (
    id integer PRIMARY KEY, entity1_id integer, entity2_id integer, selected_entity_id integer,
    created_at timestamp
);
INSERT INTO entities VALUES (1, 'Zoë', NULL, '["x.png"]', 1516), (2, 'Zoë', 'the other', NULL, 1484);
INSERT INTO comparisons VALUES
    (2, 2, 3, 3, '2024-01-01 00:00:01.500000'), (1, 1, 2, 1, '2024-01-01 00:00:00'),
    (3, 1, 1, 1, NULL), (4, NULL, 1, 1, NULL);
"""


@pytest.fixture(scope="module")
def postgres():
    """The address of a server that asks for a password."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        missing("needs PostgreSQL's server programs: apt-get install postgresql, or brew install postgresql")
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run(
            "initdb",
            "-U",
            "me",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        yield f"127.0.0.1:{port}"
        run("pg_ctl", "stop", "-w", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """Its source, and a function that runs SQL on it."""
    if request.param == "sqlite":
        with closing(sqlite3.connect(path := tmp_path / "a ?#.db")) as connection:
            connection.executescript(TABLES)
            yield path, connection.executescript
    else:
        url = f"postgresql://me:{PASSWORD}@{request.getfixturevalue('postgres')}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(TABLES)
            yield url.replace("://", "+psycopg2://"), connection.execute


def test_a_database_becomes_a_board(database):
    source = read_path(database[0], with_ids=True)
    events = events_of(source)
    assert {event.pop("board") for event in events} == {"compere"}
    assert len({event.pop("id") for event in events}) == 6
    zoe = {"type": "entity", "name": "Zoë", "retired": False}
    assert events == [
        {"type": "settings", "settings": {"model": "elo", "strategy": "ucb1"}},
        zoe | {"entity": "1", "description": None, "image_urls": ["x.png"]},
        zoe | {"entity": "2", "description": "the other", "image_urls": []},
        {"type": "comparison", "a": "1", "b": "2", "outcome": "a", "time": 1704067200000},
        {"type": "comparison", "a": "2", "b": "3", "outcome": "b", "time": 1704067201500},
        {"type": "entity", "entity": "3", "retired": True},
    ]
    assert [source.where(index) for index in (2, 3, 5)] == ["entity 2", "comparison 1", "entity 3"]
    assert "with itself (1); comparisons that lack an entity or a winner (1)" in source.summary


def test_a_grown_database_adds_only_what_is_new(database):
    source, run = database
    before = {event["id"]: event for event in events_of(read_path(source, with_ids=True))}
    run("INSERT INTO comparisons VALUES (5, 1, 2, 2, NULL); UPDATE entities SET rating = 0;")
    run("UPDATE entities SET name = 'Bo' WHERE id = 2")
    after = events_of(read_path(source, with_ids=True))
    assert [event.get("name") or event["outcome"] for event in after if event["id"] not in before] == [
        "Bo",
        "b",
    ]
    assert all(before.get(event["id"], event) == event for event in after)


def test_another_database_is_refused(database):
    database[1]("DROP TABLE comparisons")
    with pytest.raises(BadFile, match=r"compere database.*comparisons"):
        read_path(database[0])


def test_a_compressed_database(read, tmp_path):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(TABLES)
        assert read(gzip.compress(connection.serialize())).count == 6


@pytest.mark.parametrize("password", ["s3cret", "s3cret%zz", "x@s3cret", "s3cret/x", "s3cret?x", "1/s3cret"])
def test_no_error_shows_the_password(postgres, password):
    with pytest.raises(BadFile, match=r"authentication failed|percent-encode") as caught:
        read_path(f"postgresql://me:{password}@{postgres}/postgres")
    assert "s3cret" not in str(caught.value)
    assert caught.value.__context__ is None or caught.value.__suppress_context__


def test_postgres_without_the_extra_gives_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(BadFile, match=r"pip install \"\.\[postgres\]\""):
        read_path("postgresql://127.0.0.1/votes")
