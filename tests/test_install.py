"""The wheel, built from the sdist and installed outside the checkout. Its dependencies are the tests' own."""

import re
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest

from streamrank.web.guard import PAGES
from tests.support.servers import server
from tests.support.tools import output_of

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target"]
    output_of(*build, "sdist", cwd=ROOT)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as sdist:
        sdist.extractall(folder / "source", filter="data")
    output_of(*build, "wheel", cwd=next((folder / "source").iterdir()))
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def program(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    output_of(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # Python does not follow the .pth files of a folder added this way, so the checkout stays out of reach.
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = output_of(python, "-c", "import streamrank; print(streamrank.__file__)", cwd=folder)
    assert Path(where).is_relative_to(packages)
    return folder / "bin" / "streamrank"


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    package = ROOT / "streamrank"
    wanted = [*package.rglob("*.py"), *(package / "web" / "static").iterdir(), package / "py.typed"]
    assert held == {str(path.relative_to(ROOT)) for path in wanted}


def test_the_installed_demo_passes_its_audit(program, tmp_path):
    assert "Audit passed" in output_of(program, "demo", cwd=tmp_path)


def test_the_installed_pages_load_with_all_that_they_refer_to(program, tmp_path):
    with server([program, "run"], {}, tmp_path) as site:
        site.wait_for("/readyz")
        for page in PAGES:
            text = site.http.get(page).raise_for_status().text
            files = re.findall(r'(?:src|href)="/?(static/[^"]+)"', text)
            assert files, page
            for name in files:
                assert site.http.get(name).raise_for_status().content
