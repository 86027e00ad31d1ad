import sys
from types import SimpleNamespace

import orjson
import pytest

from streamrank.cli import run_app


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. With `fails=None`, either ending will do."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STREAMRANK_LOG", raising=False)

    def cli(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["streamrank", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            run_app()
        sys.stdout.flush()
        out, err = capfd.readouterr()
        assert fails in (None, bool(ending.value.code)), f"{out}{err}{ending.value.code}"
        rows = [orjson.loads(line) for line in out.split("\n") if line.startswith("{")]
        return SimpleNamespace(out=out, err=f"{err}{ending.value.code or ''}", rows=rows)

    return cli


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        is_events = not isinstance(content, str)
        (tmp_path / name).write_bytes(
            b"\n".join(map(orjson.dumps, content)) if is_events else content.encode()
        )
        return name

    return write
