"""The Faust app: a consumer group over the log, a fold agent and a pair-proposal agent."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import faust
from aiokafka.errors import KafkaError

from streamrank.log.kafka import Address, KafkaLog
from streamrank.log.port import Log, LogError, Topic
from streamrank.processor.faust_driver import BatchingApp, BatchingConsumer, BatchSchema, NoTables
from streamrank.processor.service import Processor
from streamrank.processor.tuning import Tuning

_STOP_WITHIN_S = 5
_WATCH_EVERY_S = 0.5


async def hosted(log: Log, processor: Processor, tuning: Tuning) -> None:
    """Runs until it is cancelled or fails."""
    with tempfile.TemporaryDirectory(prefix="streamrank-") as folder:
        await FaustHost(cast(KafkaLog, log).address, processor, tuning, folder).run()


class FaustHost:
    def __init__(self, address: Address, processor: Processor, tuning: Tuning, folder: str) -> None:
        self._processor = processor
        self._failure: BaseException | None = None
        self.app = app = BatchingApp(address.prefix, datadir=folder, **_settings(address, tuning))
        self._consumer = cast(BatchingConsumer, app.consumer)
        self._consumer.position_of = processor.position
        self._changes = app.channel(maxsize=1)
        app.agent(app.topic(address.topic(Topic.EVENTS), schema=BatchSchema()), name="fold")(self._fold)
        app.agent(self._changes, name="propose")(self._propose)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_partitions_assigned.connect(self._on_assigned)

    async def run(self) -> None:
        app = self.app
        starting, relaying = asyncio.create_task(app.start()), asyncio.create_task(self._relay_changes())
        try:
            while not (self._failure or app.crashed or app.should_stop):
                await asyncio.sleep(_WATCH_EVERY_S)
                if starting.done():
                    self._failure = self._failure or starting.exception()
            if self._failure and not isinstance(self._failure, KafkaError):
                raise self._failure
            raise LogError(f"the Kafka consumer stopped: {self._failure or app.crash_reason!r}")
        finally:
            self._processor.revoke()
            relaying.cancel()
            starting.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_WITHIN_S)

    async def _fold(self, stream: Any) -> None:
        async for event in stream.events():
            with self._fatal():
                where, batch = event.message.tp, event.value
                position = self._processor.position(where.partition)
                end = self._consumer.readable_end(where) or 0
                if position is not None and batch.offsets[-1] < position < end:
                    # Faust started from the group's offset, and a checkpoint took us further.
                    await self._consumer.skip_to(where, position)
                await self._processor.accept(where.partition, batch, end)

    async def _propose(self, changes: Any) -> None:
        async for _ in changes:
            with self._fatal():
                await self._processor.propose()

    async def _relay_changes(self) -> None:
        """A rebalance empties the channel; the processor then asks again within a second."""
        while await self._processor.proposals_due.wait():
            self._processor.proposals_due.clear()
            await self._changes.send(value=True)

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        self._processor.revoke()

    async def _on_assigned(self, *arguments: Any, **_: Any) -> None:
        _app, assigned = arguments
        self._processor.assign(where.partition for where in assigned)

    @contextmanager
    def _fatal(self) -> Iterator[None]:
        """Faust would acknowledge the event and go on. A fold that may be half done must not."""
        try:
            yield
        except Exception as error:
            self._processor.abandon()
            self._failure = self._failure or error


def _settings(address: Address, tuning: Tuning) -> dict[str, Any]:
    return {
        "broker": [f"kafka://{broker}" for broker in address.brokers],
        "broker_credentials": _credentials(address),
        "broker_client_id": "streamrank",
        "broker_session_timeout": tuning.session_seconds,
        "broker_heartbeat_interval": tuning.session_seconds / 12,
        "broker_request_timeout": max(30.0, tuning.session_seconds + 5),
        "broker_rebalance_timeout": 20.0,
        # Whoever starts from the end still reads all before it, through the log port.
        "consumer_auto_offset_reset": "latest",
        "consumer_max_fetch_size": 2 * 2**20,
        "consumer_metadata_max_age_ms": 10_000,
        # These count batches.
        "stream_buffer_maxsize": 4,
        "stream_recovery_delay": 0.0,
        "stream_wait_empty": False,
        "table_standby_replicas": 0,
        "TableManager": NoTables,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }


def _credentials(address: Address) -> faust.auth.Credentials | None:
    if address.tokens:
        return faust.auth.OAuthCredentials(oauth_cb=address.tokens, ssl_context=address.ssl_context)
    if address.mechanism:
        # With the context anywhere but on the credentials, Faust sends the password in clear.
        return faust.SASLCredentials(
            username=address.username,
            password=address.password,
            mechanism=address.mechanism,
            ssl_context=address.ssl_context,
        )
    return faust.SSLCredentials(address.ssl_context) if address.ssl_context else None
