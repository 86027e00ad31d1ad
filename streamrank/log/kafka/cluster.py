"""Requests to a cluster, on aiokafka's connections: pooling, finding leaders, and trying again.

aiokafka's consumer and producer are not used here. Their metadata requests make the broker create a missing
topic, with a retention that would expire events, and they hide why a broker cannot be reached.
"""

import asyncio
import logging
import random
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.protocol.metadata import MetadataRequest

from streamrank.log.kafka.address import Address
from streamrank.log.kafka.connection import Connection
from streamrank.log.port import LogError, LogUnavailable

PATIENCE_S = 10.0
# How long a broker may wait for other brokers. It should give up on them before we give up on it.
BROKER_TIMEOUT_MS = 5_000

_CONNECT_TIMEOUT_S = 4.0
# A broker that has just started may not know a topic yet.
_UNKNOWN_FOR_S = 5.0
# These pass, though aiokafka does not say so: the broker, the replica or the network is not available, a new
# leader is still catching up, or a quota is used up. A broker that is shutting down answers -1.
_ALSO_RETRIABLE = {-1, 8, 9, 13, 74, 75, 78, 89}
_REFUSED_LOGIN = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)

Endpoint = tuple[str, int]
Result = TypeVar("Result")
logger = logging.getLogger(__name__)


class TryAgain(Exception):
    """A failure that may pass."""


class Forbidden(LogError):
    """An ACL is missing."""


def check(code: int, action: str, detail: str | None = None) -> None:
    """Raises what one of Kafka's error codes stands for."""
    if code:
        kind = errors.for_code(code)
        cause = f"{detail or kind.message} (error {code})"
        if kind.retriable or code in _ALSO_RETRIABLE:
            raise TryAgain(f"cannot {action}: {cause}")
        if kind in (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError):
            raise Forbidden(f"Kafka refused to {action}: an ACL is missing (error {code}); see docs/kafka.md")
        raise LogError(f"Kafka refused to {action}: {cause}")


class Cluster:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.closed = False
        self._contact = address.endpoints[0]
        self._brokers: dict[int, Endpoint] = {}
        self._controller = -1
        self._leaders: dict[str, dict[int, int]] = {}
        # The fewest replicas that a partition has, for each topic that was ever seen.
        self.replicas: dict[str, int] = {}
        self._unknown_since: dict[str, float] = {}
        self._idle: defaultdict[Endpoint, list[Connection]] = defaultdict(list)
        self._busy: set[Connection] = set()

    @property
    def size(self) -> int:
        return len(self._brokers)

    async def retrying(
        self, attempt: Callable[[], Awaitable[Result]], patience: float = PATIENCE_S
    ) -> Result:
        """Gives up `patience` seconds after the first failure."""
        failed_at, pause, warned = None, 0.02, False
        while not self.closed:
            try:
                return await attempt()
            except TryAgain as error:
                self._leaders.clear()
                failed_at = failed_at or time.monotonic()
                waited = time.monotonic() - failed_at
                if waited >= patience:
                    raise LogUnavailable(f"Kafka is unavailable: {error}") from None
                if waited >= PATIENCE_S and not warned:
                    warned = True
                    logger.warning("Still waiting for Kafka: %s", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.5)
        raise LogError("the log is closed")

    async def ask(self, request: Any) -> Any:
        """Keeps to one broker while it answers, so that the view of the cluster does not go back in time."""
        failures = []
        for endpoint in dict.fromkeys([self._contact, *self.address.endpoints, *self._brokers.values()]):
            try:
                async with self._connection(endpoint) as connection:
                    response = await connection.ask(request)
                self._contact = endpoint
                return response
            except TryAgain as error:
                failures.append(str(error))
        raise TryAgain("; ".join(failures))

    async def ask_controller(self, request: Any) -> Any:
        """With ZooKeeper, only the controller changes topics. KRaft names a broker that forwards to it."""
        await self.describe([])
        if self._controller not in self._brokers:
            raise TryAgain("the cluster has no controller")
        async with self._connection(self._brokers[self._controller]) as connection:
            return await connection.ask(request)

    async def describe(self, topics: Sequence[str], optional: Container[str] = ()) -> dict[str, int]:
        """How many partitions each topic has. Topics that do not exist are left out, and are not created.

        So are the `optional` ones that we have no right to see.
        """
        response = await self.ask(MetadataRequest(list(topics), allow_auto_topic_creation=False))
        if not response.brokers:
            raise TryAgain("the broker has not heard from the controller yet")
        self._brokers = {node: (host, port) for node, host, port, *_ in response.brokers}
        self._controller = response.controller_id
        counts = {}
        for code, topic, _, partitions in response.topics:
            is_hidden = code == errors.TopicAuthorizationFailedError.errno and topic in optional
            if code != errors.UnknownTopicOrPartitionError.errno and not is_hidden:
                check(code, f"describe topic {topic}")
                self._leaders[topic] = {number: leader for _, number, leader, *_ in partitions}
                self.replicas[topic] = min((len(replicas) for _, _, _, replicas, *_ in partitions), default=0)
                self._unknown_since.pop(topic, None)
                counts[topic] = len(partitions)
        return counts

    async def count_partitions(self, topic: str) -> int:
        if count := (await self.describe([topic])).get(topic):
            return count
        if topic not in self.replicas:
            raise LogError(f"topic {topic} does not exist; `streamrank run` creates the log's topics")
        if time.monotonic() - self._unknown_since.setdefault(topic, time.monotonic()) < _UNKNOWN_FOR_S:
            # Another broker may know better.
            self._contact = random.choice(list(self._brokers.values()))
            raise TryAgain(f"the broker does not know topic {topic}")
        raise LogError(f"topic {topic} was deleted while in use")

    @asynccontextmanager
    async def leader(self, topic: str, partition: int) -> AsyncIterator[Connection]:
        if partition not in self._leaders.get(topic, ()) and partition not in range(
            await self.count_partitions(topic)
        ):
            raise LogError(f"topic {topic} has no partition {partition}")
        endpoint = self._brokers.get(self._leaders[topic][partition])
        if endpoint is None:
            raise TryAgain(f"partition {partition} of {topic} has no leader")
        async with self._connection(endpoint) as connection:
            yield connection

    def close(self) -> None:
        self.closed = True
        for connections in (self._busy, *self._idle.values()):
            for connection in connections:
                connection.close()
        self._idle.clear()

    @asynccontextmanager
    async def _connection(self, endpoint: Endpoint) -> AsyncIterator[Connection]:
        """One for each caller: a broker answers in order, so a waiting fetch would hold up others."""
        idle = self._idle[endpoint]
        while idle and not idle[-1].connected():
            idle.pop().close()
        connection = idle.pop() if idle else await self._connect(endpoint)
        self._busy.add(connection)
        reusable = False
        try:
            yield connection
            reusable = not self.closed
        except (OSError, errors.KafkaConnectionError, errors.CorrelationIdError) as error:
            raise TryAgain(self._no_answer(endpoint, error)) from None
        finally:
            self._busy.discard(connection)
            if reusable:
                idle.append(connection)
            else:
                connection.close()

    async def _connect(self, endpoint: Endpoint) -> Connection:
        host, port = endpoint
        connection = Connection(self.address, host, port)
        try:
            if self.address.tokens:
                # Fetching a new one must not count as the broker's silence.
                await self.address.tokens.token()
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                await connection.connect()
            return connection
        except ssl.SSLCertVerificationError as error:
            raise LogError(
                f"the certificate of {host}:{port} is not trusted ({error.verify_message}); "
                "check the host name and STREAMRANK_KAFKA_CA_FILE"
            ) from None
        except _REFUSED_LOGIN as error:
            login = "token" if self.address.tokens else f"login of {self.address.username!r}"
            raise LogError(
                f"{host}:{port} refused the {self.address.mechanism} {login} "
                f"({error.message}); check the STREAMRANK_KAFKA_* variables"
            ) from None
        except (errors.KafkaConnectionError, ssl.SSLError, ConnectionResetError) as error:
            raise TryAgain(self._no_answer(endpoint, error)) from None
        except (OSError, UnicodeError, errors.KafkaError) as error:
            raise TryAgain(f"cannot connect to {host}:{port} ({str(error) or 'timed out'})") from None

    def _no_answer(self, endpoint: Endpoint, error: Exception) -> str:
        cause = "timed out" if isinstance(error, TimeoutError) else "the connection was closed"
        # A broker that expects TLS or SASL just hangs up.
        hint = "" if self._brokers else f"; is it a Kafka listener with protocol {self.address.protocol}?"
        return f"no answer from {endpoint[0]}:{endpoint[1]} ({cause}{hint})"
