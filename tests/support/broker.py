"""A real Apache Kafka for tests and benchmarks."""

import base64
import os
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.jars import KAFKA_VERSION, kafka_classpath

TEST_SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
}
_START_TIMEOUT_S = 120


@contextmanager
def any_broker():
    """Gives "host:port" of STREAMRANK_TEST_KAFKA, else of a container, else of a `Broker`."""
    if given := os.environ.get("STREAMRANK_TEST_KAFKA"):
        yield given
    elif _docker_answers():
        with _container() as address:
            yield address
    else:
        with Broker() as broker:
            yield broker.address


class Broker:
    """A private broker on loopback, from Apache's jars. Its port and data outlast `stop` and `start`.

    `settings` go into server.properties, and `format_options` to `kafka-storage format`.
    Each of `protocols`, such as SASL_SSL, gets a listener beside the plain one.
    `plugins` join the class path.
    """

    def __init__(self, settings=None, format_options=(), protocols=(), heap="1g", plugins=()):
        self._controller_port, *ports = free_ports(2 + len(protocols))
        self.ports = dict(zip(("PLAINTEXT", *protocols), ports, strict=True))
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.settings = dict(settings or {})
        self.process = None
        self._cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self._format_options = format_options
        self._heap = heap
        self._plugins = plugins

    def __enter__(self):
        with ExitStack() as stack:
            self._classpath = os.pathsep.join([kafka_classpath(), *map(str, self._plugins)])
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamrank-kafka-")))
            self._properties = self.folder / "server.properties"
            self._properties.write_text("".join(f"{key}={value}\n" for key, value in self._config().items()))
            self._format()
            stack.callback(self.kill)
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def peer(self, node):
        """One more `Broker` for this one's cluster, not yet started. This one stays the only controller."""
        peer = Broker(heap=self._heap)
        peer._cluster_id, peer._controller_port = self._cluster_id, self._controller_port
        peer.settings = {
            "process.roles": "broker",
            "node.id": node,
            "listeners": f"PLAINTEXT://{peer.address}",
        }
        return peer

    def start(self):
        """Returns once the broker serves requests."""
        output = self.folder / "broker.log"
        announce = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
        with output.open("w") as sink:
            command = self._java(f"-Xmx{self._heap}", announce, "kafka.Kafka", self._properties)
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while "Kafka Server started" not in output.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start:\n{output.read_text()[-4000:]}")
            time.sleep(0.05)

    def stop(self):
        """A clean shutdown."""
        self.process.terminate()
        self.process.wait(_START_TIMEOUT_S)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def _config(self):
        clients = [f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()]
        protocols = [f"{name}:{name}" for name in self.ports]
        controller = f"127.0.0.1:{self._controller_port}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join([*clients, f"CONTROLLER://{controller}"]),
            "advertised.listeners": ",".join(clients),
            "listener.security.protocol.map": ",".join([*protocols, "CONTROLLER:PLAINTEXT"]),
            "log.dirs": self.folder / "data",
            # A killed broker cannot register again until its session has run out.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            **TEST_SETTINGS,
            **self.settings,
        }

    def _format(self):
        options = [
            "format",
            f"--cluster-id={self._cluster_id}",
            "-c",
            self._properties,
            *self._format_options,
        ]
        command = self._java("-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", *options)
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Kafka's storage could not be formatted:\n{done.stdout}{done.stderr}")

    def _java(self, *arguments):
        return ["java", "-cp", self._classpath, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *arguments]


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _container():
    """Apache's own image. testcontainers' KafkaContainer starts only Confluent's."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    [port] = free_ports(1)
    settings = TEST_SETTINGS | {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": "1@localhost:9093",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    }
    container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}")
    # `with_bind_ports` cannot keep the port to loopback.
    container.ports[str(port)] = ("127.0.0.1", port)
    for key, value in settings.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
    with container.waiting_for(LogMessageWaitStrategy("Kafka Server started")):
        yield f"127.0.0.1:{port}"
