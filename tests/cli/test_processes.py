"""What only a process of its own can show."""

import subprocess
import sys

import pytest

from tests.support.broker import free_ports
from tests.support.commands import streamrank


def test_the_demo_converges_and_audits_itself(log_url):
    shown = streamrank("demo", "--log", log_url).stdout
    assert "mango" in shown and "Audit passed" in shown


def test_help_loads_nothing_heavy():
    heavy = "{'numpy', 'scipy', 'polars', 'faust', 'aiokafka', 'fastapi', 'uvicorn', 'httpx'}"
    check = f"import sys, streamrank, streamrank.cli.app; sys.exit(sorted({heavy} & sys.modules.keys()) or 0)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_standard_input_is_ranked():
    assert "stdin: 2 entities" in streamrank("rank", "-", input="winner,loser\nA,B\n").stdout


@pytest.mark.parametrize("command", [["run", "--no-http"], ["show"]])
def test_an_unreachable_broker_is_a_clear_error(command):
    [port] = free_ports(1)
    assert (
        f"127.0.0.1:{port}" in streamrank(*command, "--log", f"kafka://127.0.0.1:{port}", fails=True).stderr
    )
