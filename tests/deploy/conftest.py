"""The Compose stack as plain processes. Only addresses and the data folder differ from the file's."""

import re
import secrets
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamrank.web.access import ROLES
from tests.deploy.files import SERVICES, entrypoint
from tests.support.broker import Broker, free_ports
from tests.support.servers import server


class ComposeBroker(Broker):
    """The image turns each KAFKA_* variable into the setting of that name, as this does."""

    def __init__(self):
        super().__init__()
        self._ports = {"9092": self.ports["PLAINTEXT"], "9093": self._controller_port}
        [self._ports["19092"]] = free_ports(1)

    def moved(self, text):
        """The text with each of the broker's addresses moved to loopback and a free port."""
        addresses = r"(?:kafka|localhost|127\.0\.0\.1|(?<=//)):(\d+)"
        return re.sub(addresses, lambda found: f"127.0.0.1:{self._ports[found[1]]}", str(text))

    def _config(self):
        settings = {
            name.removeprefix("KAFKA_").lower().replace("_", "."): self.moved(value)
            for name, value in SERVICES["kafka"]["environment"].items()
        }
        return settings | {"log.dirs": self.folder / "data"}


@pytest.fixture(scope="module")
def tokens():
    return {role: secrets.token_hex(16) for role in ROLES}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Runs the image's entry point, for as long as an ExitStack lasts."""
    [program] = entrypoint()
    folder = tmp_path_factory.mktemp("containers")

    def start(stack, arguments, variables):
        command = [Path(sys.executable).with_name(program), *arguments]
        return stack.enter_context(server(command, variables, folder))

    return start


@pytest.fixture(scope="module")
def compose(kafka_jars, start, tokens):
    shell = {f"STREAMRANK_{role.upper()}_TOKEN": token for role, token in tokens.items()}
    with ComposeBroker() as broker, ExitStack() as stack:

        def up(name):
            service = SERVICES[name]
            variables = {
                variable: shell[variable] if value is None else broker.moved(value)
                for variable, value in service["environment"].items()
            }
            replicas = service.get("deploy", {}).get("replicas", 1)
            started = [start(stack, service["command"], variables) for _ in range(replicas)]
            for each in started:
                each.wait_for("/readyz")
            return started

        workers = up("worker")
        [gateway] = up("gateway")
        yield SimpleNamespace(moved=broker.moved, workers=workers, gateway=gateway)
