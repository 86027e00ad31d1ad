"""Other people's programs, which check our files and talk to our topics."""

import os
import shutil
import subprocess

import pytest

from tests.support.jars import CACHE

# Where .ci/run puts those that it does not install system-wide.
TOOLS = CACHE / "tools"


def missing(remedy):
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(remedy)


def tool(name):
    found = shutil.which(name, path=TOOLS / "bin") or shutil.which(name)
    return found or missing(f"{name} is not installed: put it on the PATH, or run .ci/run")


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
