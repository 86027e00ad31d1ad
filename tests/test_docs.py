"""The manual's commands and code run, and it names all that there is."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from streamrank.cli.app import app
from streamrank.messages import limits
from streamrank.messages.outputs import Ranking
from streamrank.messages.settings import Settings
from tests.support.manual import PAGES, ROOT, blocks

RUNNABLE = [page for page in PAGES if blocks(page, "sh", "python")]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks(page, "sh", "python"):
        command = (
            ["bash", "-eo", "pipefail", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        )
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_setting_field_limit_and_command_is_documented():
    events, rankings = ((ROOT / "docs" / name).read_text("utf-8") for name in ("events.md", "rankings.md"))
    everything = "".join(page.read_text("utf-8") for page in PAGES)
    commands = list(app.commands)
    sizes = (
        limits.EVENT_BYTES,
        limits.NAME_LENGTH,
        limits.LIST_LENGTH,
        limits.ENTITIES_PER_BOARD,
        limits.TAGS,
    )
    assert [name for name in Settings.__struct_fields__ if f"`{name}`" not in events] == []
    assert [name for name in Ranking.__struct_fields__ if f"`{name}`" not in rankings] == []
    assert [size for size in sizes if f" {size:,} " not in events] == []
    assert [name for name in commands if f"streamrank {name}" not in everything] == []
