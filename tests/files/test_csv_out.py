import csv
import io
import os
import subprocess

import pytest

from streamrank.files.csv_out import write_csv
from tests.support.commands import STREAMRANK


def test_formulas_stay_text_and_numbers_stay_numbers():
    names = ["=1+1", "+1", "-2", "@x", " =1", "\t=1", "a,b", "x\r=1", "é"]
    write_csv(["name", "rating", "low"], [(name, -1.5, None) for name in names], written := io.BytesIO())
    saved = io.StringIO(written.getvalue().decode(), newline="")
    assert saved.getvalue().startswith("name,rating,low\n'=1+1,-1.5,\n")
    assert [row[0] for row in csv.reader(saved)][1:] == [f"'{name}" for name in names[:6]] + names[6:]


@pytest.mark.parametrize(("output", "expected"), [("csv", "Zoë".encode()), ("table", b"Zo\\xeb")])
def test_accents_in_an_ascii_locale(output, expected):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = *STREAMRANK, "rank", "-", "--format", output
    assert expected in subprocess.check_output(command, input="winner,loser\nZoë,Bo".encode(), env=ascii_only)
