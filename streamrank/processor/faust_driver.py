"""Every override of Faust's private parts. tests/processor/test_faust_driver.py checks each one."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import faust
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy as BaseBootStrategy
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from streamrank.log.kafka import fetch_in_batches
from streamrank.log.port import LogError

# Faust's services log under the module of their class, and announce every start and stop.
logging.getLogger(__name__).setLevel(logging.WARNING)


class BatchSchema(faust.Schema):  # type: ignore[type-arg]
    """Passes a fetch through. The fold decodes, since Faust drops whatever it fails to."""

    def loads_value(self, app: Any, message: Any, *, loads: Any = None, serializer: Any = None) -> Any:
        return message.value


class _BatchingThread(driver.AIOKafkaConsumerThread):
    async def on_start(self) -> None:
        await super().on_start()
        # One Faust event for each fetch, and no aborted records.
        fetch_in_batches(self._consumer)

    async def _commit(self, offsets: Any) -> bool:
        """The group's offsets only feed lag dashboards. Faust would stop the worker when a commit fails."""
        try:
            await self._ensure_consumer().commit(
                {driver.ensure_aiokafka_TP(tp): n for tp, n in offsets.items()}
            )
        except KafkaError:
            return False
        return True


class BatchingConsumer(driver.Consumer):
    # Gives a partition's position, if it has one.
    position_of: Callable[[int], int | None]

    def _new_consumer_thread(self) -> _BatchingThread:
        return _BatchingThread(self, loop=self.loop, beacon=self.beacon)

    def readable_end(self, where: TP) -> int | None:
        """As of the last fetch. None if a rebalance has taken the partition."""
        return (
            self._thread._ensure_consumer().last_stable_offset(where) if where in self.assignment() else None
        )

    async def skip_to(self, where: TP, offset: int) -> None:
        """Faust's own `seek` would touch the consumer from the wrong thread."""
        with suppress(KafkaError):
            await self._thread.call_thread(self._thread._ensure_consumer().seek, where, offset)

    async def trouble(self) -> BaseException | None:
        """What has stopped the group's coordinator or the fetcher. Faust never asks, and so waits for ever.

        Asking lets the coordinator try again.
        """
        consumer = self._thread._consumer
        if consumer is None or not hasattr(consumer._coordinator, "check_errors"):
            return None
        coordinator = consumer._coordinator
        if coordinator._coordination_task.done() or consumer._fetcher._fetch_task.done():
            return LogError("the Kafka consumer stopped; start the worker again")
        error: BaseException | None = coordinator._pending_exception
        if error:
            with suppress(KafkaError):
                await self._thread.call_thread(coordinator.check_errors)
        return error

    def on_buffer_full(self, tp: TP) -> None:
        """Faust would pause the partition and sleep for a second. The queue holds the fetcher up anyway."""

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """Faust would remember every offset inside a fetch as a gap."""

    def _new_offset(self, tp: TP) -> int | None:
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return self.position_of(tp.partition)


class NoTables(TableManager):
    async def on_start(self) -> None:
        """Faust would first sleep for a second, in case a table is still to be declared."""
        await self._update_channels()
        await self.recovery.start()


class BatchingApp(faust.App):
    class BootStrategy(BaseBootStrategy):
        # `web_enabled=False` is not enough to keep Faust's own server shut. We write through the log port.
        enable_web = False
        enable_kafka_producer = False

    def _init_fixups(self) -> list[Any]:
        """With DJANGO_SETTINGS_MODULE set, Faust would import Django and set it up."""
        return []

    def _new_consumer(self) -> BatchingConsumer:
        self.transport.Consumer = BatchingConsumer  # type: ignore[misc]
        consumer = super()._new_consumer()
        assert isinstance(consumer, BatchingConsumer)
        return consumer
