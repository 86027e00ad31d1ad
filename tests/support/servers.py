"""A process that serves streamrank's HTTP on loopback."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.broker import free_ports


def eventually(look, seconds=60):
    """The first true thing that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.03)
    return found


class Server:
    def __init__(self, process, http, output):
        self.process, self.http, self._output = process, http, output

    def wait_for(self, path):
        def answers():
            assert self.process.poll() is None, os.pread(self._output.fileno(), 100_000, 0).decode()
            with suppress(httpx.TransportError):
                return self.http.get(path).status_code == 200

        eventually(answers)


@contextmanager
def server(command, variables, folder):
    """It inherits none of the caller's STREAMRANK_* variables."""
    [port] = free_ports(1)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STREAMRANK_")}
    environment |= {**variables, "STREAMRANK_HOST": "127.0.0.1", "STREAMRANK_HTTP_PORT": str(port)}
    with (
        tempfile.TemporaryFile() as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as http,
        subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            yield Server(process, http, output)
        finally:
            process.kill()
