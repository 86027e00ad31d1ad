"""The manual's examples that need a running server."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.web.site import serving

DOCS = Path(__file__).parents[2] / "docs"


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


def test_the_clients_examples(site):
    blocks = re.findall(r"^```py\n(.*?)^```", (DOCS / "client.md").read_text(), re.DOTALL | re.MULTILINE)
    script = "\n".join(blocks).replace("http://localhost:8090", site.url)
    assert output_of(sys.executable, "-c", script).startswith("['fig', ")


def test_the_curl_examples(tmp_path):
    lines = re.findall(r"^\$ (curl .*)", (DOCS / "http.md").read_text(), re.MULTILINE)
    with serving("run", "--log", tmp_path / "log.db") as site:
        calls = [shlex.split(line.replace("localhost:8090", site.url)) for line in lines]
        answers = [json.loads(output_of(*call, "--fail", "--silent", "--noproxy", "*")) for call in calls]
    assert [(entity["name"], entity["rating"]) for entity in answers[-1]] == [
        ("Option A", 1516),
        ("Option B", 1484),
    ]
