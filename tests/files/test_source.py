import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from streamrank.files.records import BadFile
from tests.files.reading import events_of, read_path, votes_of

PIPE = """
import sys
from streamrank.files.options import ReadOptions
from streamrank.files.source import read_source
print(*next(read_source("-", ReadOptions(), with_ids=False).chunks()).records, "polars" in sys.modules)
"""


def test_events_on_standard_input_do_not_wait_for_polars():
    piped = gzip.compress(b'{"type":"entity","entity":"x"}')
    run = subprocess.run([sys.executable, "-c", PIPE], input=piped, capture_output=True, check=True)
    assert run.stdout.strip() == b"""b'{"type":"entity","entity":"x","board":"stdin"}' False"""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\n \n", "it is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not CSV, TSV"),
        (gzip.compress(b"winner,loser\nx,y\n" * 50)[:-12], "cut short"),
        ("winner,loser\nx,y".encode("utf-16")[:-1], "--encoding"),
    ],
    ids=range(5),
)
def test_an_unreadable_file_is_named_with_the_cause(read, content, cause):
    with pytest.raises(BadFile, match=f"votes.csv: .*{cause}"):
        read(content)


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(BadFile, match="No such file"):
        read_path(tmp_path / "absent.csv")
    with pytest.raises(BadFile, match="directory"):
        read_path(tmp_path)
    with pytest.raises(BadFile, match="cannot read a mysql:// address") as caught:
        read_path("mysql://me:secret@127.0.0.1/votes")
    assert "secret" not in str(caught.value)


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def test_a_zip_is_read_from_its_one_table(read):
    files = {"README.txt": "Hello", "__MACOSX/._may.csv": "", "data/may.csv": "winner,loser\nx,y"}
    assert events_of(read(zipped(files), "cup.csv.zip"))[0]["board"] == "cup"
    two = zipped(files | {"june.csv": "winner,loser\ny,x"})
    with pytest.raises(BadFile, match=r"'data/may\.csv', 'june\.csv': choose one with --sheet"):
        read(two)
    assert votes_of(read(two, sheet="june.csv")) == [("y", "x", "a")]
