"""The Faust app: a consumer group over the log, a fold agent and a pair-proposal agent."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import faust
from aiokafka import errors

from streamrank.log.kafka import Address, KafkaLog
from streamrank.log.port import Log, LogError, LogUnavailable, Topic
from streamrank.processor.faust_driver import BatchingApp, BatchingConsumer, BatchSchema, NoTables
from streamrank.processor.service import Processor
from streamrank.processor.supervision import supervise
from streamrank.processor.tuning import Tuning

_STOP_WITHIN_S = 5
_WATCH_EVERY_S = 0.5
# Without partitions for this long, while the log answers, the worker warns; and then gives up.
_SLOW_JOIN_S, _LONGEST_JOIN_S = 30, 120
_REFUSALS: dict[type[BaseException], str] = {
    errors.GroupAuthorizationFailedError: "this user needs Read on the group",
    errors.TopicAuthorizationFailedError: "this user needs Read on the topic of events",
    errors.InvalidSessionTimeoutError: (
        "STREAMRANK_SESSION_SECONDS must lie between the broker's group.min.session.timeout.ms "
        "and group.max.session.timeout.ms"
    ),
    errors.InconsistentGroupProtocolError: "another program uses that group; stop it, or use another prefix",
}
_logger = logging.getLogger(__name__)


async def hosted(log: Log, processor: Processor, tuning: Tuning) -> None:
    """Runs until it is cancelled or fails."""
    with tempfile.TemporaryDirectory(prefix="streamrank-") as folder:
        await FaustHost(cast(KafkaLog, log), processor, tuning, folder).run()


class FaustHost:
    def __init__(self, log: KafkaLog, processor: Processor, tuning: Tuning, folder: str) -> None:
        self._log, self._processor, address = log, processor, log.address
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
        starting = asyncio.create_task(self.app.start())
        try:
            jobs = {
                "Faust": self._watch(starting),
                "the group": self._watch_joins(),
                "proposing": self._relay(),
            }
            await supervise(jobs)
        finally:
            self._processor.revoke()
            starting.cancel()
            await asyncio.wait([asyncio.create_task(self.app.stop())], timeout=_STOP_WITHIN_S)

    async def _watch(self, starting: asyncio.Task[None]) -> None:
        app = self.app
        while not (self._failure or app.crashed or app.should_stop):
            await asyncio.sleep(_WATCH_EVERY_S)
            if starting.done():
                self._failure = self._failure or starting.exception()
            if trouble := await self._consumer.trouble():
                if type(trouble) in _REFUSALS or isinstance(trouble, LogError):
                    self._failure = self._failure or trouble
                else:
                    _logger.warning("consumer group %s: %r; trying again", app.conf.id, trouble)
        cause = self._failure or app.crash_reason
        if cause and (remedy := _REFUSALS.get(type(cause))):
            raise LogError(f"Kafka refuses this worker in consumer group {app.conf.id}: {remedy}")
        if self._failure and not isinstance(cause, errors.KafkaError):
            raise self._failure
        raise LogError(f"the Kafka consumer stopped: {cause!r}")

    async def _watch_joins(self) -> None:
        """aiokafka retries for ever when, say, the group has no coordinator. An outage is waited out."""
        waited, group = 0, self.app.conf.id
        while waited < _LONGEST_JOIN_S:
            await asyncio.sleep(1)
            waited = 0 if self._processor.is_assigned or not await self._log_answers() else waited + 1
            if waited == _SLOW_JOIN_S:
                _logger.warning("still waiting to join consumer group %s", group)
        raise LogError(
            f"could not join consumer group {group} in {waited} s, although the log answers. Check that the "
            "cluster has as many brokers as its offsets.topic.replication.factor, and see the broker's log"
        )

    async def _log_answers(self) -> bool:
        with suppress(TimeoutError, LogUnavailable):
            async with asyncio.timeout(_STOP_WITHIN_S):
                await self._log.bounds(Topic.EVENTS, 0)
                return True
        return False

    async def _fold(self, stream: Any) -> None:
        with self._fatal():
            async for event in stream.events():
                where, fetch = event.message.tp, event.value
                position = self._processor.position(where.partition)
                end = self._consumer.readable_end(where) or 0
                if position is not None and fetch.end <= position < end:
                    # Faust started from the group's offset, and a checkpoint took us further.
                    await self._consumer.skip_to(where, position)
                    continue
                for batch in fetch.batches():
                    await self._processor.accept(where.partition, batch, end)
                    await asyncio.sleep(0)

    async def _propose(self, changes: Any) -> None:
        with self._fatal():
            async for _ in changes:
                await self._processor.propose()

    async def _relay(self) -> None:
        """A rebalance empties the channel, and cancels a send that waits for room in it.

        The processor then asks again within a second.
        """
        while await self._processor.proposals_due.wait():
            self._processor.proposals_due.clear()
            try:
                await self._changes.send(value=True)
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        self._processor.revoke()

    async def _on_assigned(self, *arguments: Any, **_: Any) -> None:
        _app, assigned = arguments
        self._processor.assign(where.partition for where in assigned)

    @contextmanager
    def _fatal(self) -> Iterator[None]:
        """Faust would acknowledge the event and go on. A fold that may be half done must not.

        Faust starts an agent again if it is cancelled, but not if it returns.
        """
        try:
            yield
        except Exception as error:
            self._processor.abandon()
            self._failure = self._failure or error
        else:
            self._failure = self._failure or LogError("an agent's stream ended; start the worker again")


def _settings(address: Address, tuning: Tuning) -> dict[str, Any]:
    return {
        # Faust would let APP_VERSION, BROKER_URL and some seventy other variables override these.
        "env": {},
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
        # These count fetches.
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
