"""A real streamrank process that serves HTTP on a free port."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.commands import STREAMRANK
from tests.support.servers import eventually

TOKENS = {role: f"{role}-0123456789abcdef" for role in ("reader", "voter", "admin")}
TOKEN_ENVIRONMENT = {f"STREAMRANK_{role.upper()}_TOKEN": token for role, token in TOKENS.items()}


@dataclass
class Site:
    url: str
    http: httpx.Client
    process: subprocess.Popen
    output: Path

    def send(self, events, **options):
        """Returns once the events are in the published rankings."""
        sent = self.http.post("/v1/events?wait=30", json=events, **options).raise_for_status().json()
        assert sent["published"]
        return sent

    def ranking(self, board, **options):
        return self.http.get(f"/v1/boards/{board}/ranking", **options).raise_for_status().json()

    def next(self, board, judge=None, **options):
        query = {"wait": 20} | ({"judge": judge} if judge else {})
        response = self.http.get(f"/v1/boards/{board}/next", params=query, **options)
        assert response.status_code == 200
        return response.json()


def command(*arguments):
    return [*STREAMRANK, *map(str, arguments)]


def environment(**variables):
    return {k: v for k, v in os.environ.items() if not k.startswith("STREAMRANK_")} | variables


@contextmanager
def serving(*arguments, port=0, token=None, prepare=None, **variables):
    """`prepare` runs in the new process before the command."""
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        output = Path(file.name)
        process = subprocess.Popen(
            command(*arguments, "--port", port),
            stdout=file,
            stderr=file,
            env=environment(**variables),
            preexec_fn=prepare,
        )
        try:

            def announced():
                assert process.poll() is None, output.read_text()
                return re.search(r"http://\S+?:(\d+)[ /]", output.read_text())

            url = f"http://127.0.0.1:{eventually(announced)[1]}"
            headers = bearer(token) if token else None
            with httpx.Client(base_url=url, timeout=40, trust_env=False, headers=headers) as http:
                eventually(lambda: http.get("/readyz").is_success)
                yield Site(url, http, process, output)
            process.terminate()
            assert process.wait(30) == 0, output.read_text()
            assert "Traceback" not in output.read_text(), output.read_text()
        finally:
            process.kill()
            process.wait()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def entities(board, names, **settings):
    """Events for a new board. `names` may be a count."""
    names = [f"e{number:03}" for number in range(names)] if isinstance(names, int) else names
    added = [{"type": "entity", "board": board, "entity": name} for name in names]
    return [{"type": "settings", "board": board, "settings": settings}, *added] if settings else added


def tasks(board, prompts, responses):
    """Each entity gives its one response to every prompt."""
    events = [{"type": "task", "task": task, "text": text} for task, text in prompts.items()]
    events += [
        {"type": "response", "task": task, "entity": name, "text": text}
        for task in prompts
        for name, text in responses.items()
    ]
    return [event | {"board": board} for event in events]


def won(board, winner, loser, **more):
    return {"type": "comparison", "board": board, "a": winner, "b": loser, "outcome": "a", **more}


def answer(question, **more):
    return won(question["board"], *question["shown"], request=question["id"]) | more
