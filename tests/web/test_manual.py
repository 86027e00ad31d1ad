"""The manual's examples that need a running server."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.manual import blocks
from tests.support.servers import eventually
from tests.web.site import command, serving

DOCS = Path(__file__).parents[2] / "docs"


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


def run_examples(page, site):
    script = "\n".join(code for _, code in blocks(page, "py"))
    return output_of(sys.executable, "-c", script.replace("http://localhost:8090", site.url))


def test_the_clients_examples(site):
    assert run_examples(DOCS / "client.md", site).startswith("['fig', ")


def test_the_evaluation_from_prompts_to_an_audit(tmp_path):
    page, log = DOCS / "evaluation.md", tmp_path / "log.db"
    with serving("run", "--log", log) as site:
        run_examples(page, site)
        eventually(lambda: site.ranking("maths")["settled"])
        ranking = site.ranking("maths")
        order = [entry["entity"] for entry in ranking["entries"]]
        assert order.index("atlas") < order.index("dune") and ranking["controls"]["length"] > 0
        for line, shown in re.findall(r"^\$ streamrank (.*)\n([^$`]+)", page.read_text(), re.MULTILINE):
            assert outline(output_of(*command(*line.split(), "--log", log))) == outline(shown)


def outline(output):
    """Its words without its numbers. Neighbours in the ranking may change places from run to run."""
    return sorted(re.findall("[A-Za-z]+", output))


def test_the_curl_examples(tmp_path):
    lines = re.findall(r"^\$ (curl .*)", (DOCS / "http.md").read_text(), re.MULTILINE)
    with serving("run", "--log", tmp_path / "log.db") as site:
        calls = [shlex.split(line.replace("localhost:8090", site.url)) for line in lines]
        answers = [json.loads(output_of(*call, "--fail", "--silent", "--noproxy", "*")) for call in calls]
    assert [(entity["name"], entity["rating"]) for entity in answers[-1]] == [
        ("Option A", 1516),
        ("Option B", 1484),
    ]
